/// Which parameters belong to which model, as far as their text shows.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "fusegrad/motion.hpp"

namespace fusegrad::host {

/// Returns every name in an expression.
std::set<std::string> words_in(std::string_view text);

/// Returns a model's axes, functions and parameters. A motion that goes by a name, such as "random-walk", has
/// none.
std::set<std::string> names_in(std::string_view model);

/// Returns the names in a motion's model and in its measurement.
std::set<std::string> names_in(const Motion& motion);

}  // namespace fusegrad::host
