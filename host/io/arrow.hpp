#pragma once

#include <memory>

#include "host/io/columns.hpp"

namespace fusegrad::host {

/// Takes over an `ArrowArrayStream` of Arrow's C interface, and reads it to its end. A column of float64 in
/// one chunk with no nulls is never copied. Throws `std::invalid_argument` if the stream is not a table, and
/// `std::runtime_error` if it fails.
std::shared_ptr<const Columns> read_arrow_stream(void* stream);

}  // namespace fusegrad::host
