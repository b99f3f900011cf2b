#pragma once

#include <span>

#include "fusegrad/fit.hpp"
#include "fusegrad/numbering.hpp"

namespace fusegrad::cli {

/// Prints how well each sender fits to standard error, unless none has been tested. With `advises`, it also
/// says what to do about a sender that plainly does not.
void print_fits(std::span<const SenderFit> fits, const Numbering& ids, bool advises);

}  // namespace fusegrad::cli
