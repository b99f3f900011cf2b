/// Python's keywords as the options of a job.
#pragma once

#include <map>
#include <string_view>

#include "host/options/options.hpp"
#include "host/python/binding.hpp"

namespace fusegrad::python {

/// `use` is "gradients", "fuse", "track", "to_common", "associate", "channel" or "arrays". A keyword that is
/// None, or an empty text, counts as not given. Raises TypeError for an unknown keyword or a wrong type.
host::Options options_of(std::string_view use, const nb::dict& keywords);

/// Takes a path, or a `Source` of columns.
host::Source source_of(nb::handle given);

/// Each record has the members of a `SenderCalibration`.
std::map<Id, SenderCalibration> calibrations_of(const nb::dict& senders);

/// Decodes as Python does file names, since an id in a file need not be UTF-8.
inline nb::object decoded(std::string_view text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape"));
}

}  // namespace fusegrad::python
