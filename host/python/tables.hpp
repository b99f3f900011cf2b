/// What the calls on tables share: their options from keywords, and what they report of the messages.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "host/io/message_table.hpp"
#include "host/io/result_table.hpp"
#include "host/options/options.hpp"
#include "host/python/binding.hpp"

namespace fusegrad::python {

/// Takes the table's rejects, each as the fields of a `Reject`.
nb::list rejects_of(host::MessageTable& messages, const std::vector<host::Source>& sources);

/// For messages from columns: `position` is each one's row there, and `first_position` is the row at which
/// its sender and object first appear.
nb::dict positions_of(const host::MessageTable& messages, std::span<const Index> rows);

/// Returns the number of the source's column that has this id, so that the results can take it in its own
/// type. If there is none, it returns the values: an array, or codes and their texts.
nb::object ids_of(host::Label label, const host::MessageTable& messages, std::span<const Index> rows,
                  const std::string& scene);

/// `use` is "gradients", "fuse", "track", "to_common", "associate", "channel", "tracker" or "arrays". A
/// keyword that is None, or an empty text, counts as not given. Raises TypeError for an unknown keyword or a
/// wrong type.
host::Options options_of(std::string_view use, const nb::dict& keywords);

/// Takes a path, or a `Source` of columns.
host::Source source_of(nb::handle given);

/// Each record has the members of a `SenderCalibration`.
std::map<Id, SenderCalibration> calibrations_of(const nb::dict& senders);

/// Decodes as Python does file names, since an id in a file need not be UTF-8.
inline nb::object decoded(std::string_view text) {
  return nb::steal(
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "surrogateescape"));
}

/// Returns the latitude, longitude and height of the run's origin, or None.
nb::object origin_of(const host::Reading& reading);

}  // namespace fusegrad::python
