#pragma once

#include <span>
#include <string>

namespace fusegrad::cli {

/// Throws `std::invalid_argument` if an output is an input or another output, under any name, if its
/// ending stands for a format that is not written, or if standard input would be read twice. "-" is standard
/// input or output, and an empty name is none.
void check_names(std::span<const std::string> inputs, std::span<const std::string> outputs);

}  // namespace fusegrad::cli
