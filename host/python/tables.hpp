/// What Python is told about a table of messages that has been read.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "host/io/message_table.hpp"
#include "host/io/result_table.hpp"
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

}  // namespace fusegrad::python
