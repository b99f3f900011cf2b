/// A rule is a fold, so that a group of any size can be cut into runs for lanes and threads. It has
///
/// - `kInfo`, its name and help text, and `kByInformation`, whether it inverts its members;
/// - `Summary`, what it knows about some members. `Summary(dim)` is about none, `Summary(member)` about
///   one, and `merge` adds another's members. Merging an empty summary changes no bit. `clear` empties
///   some lanes, `each_field` walks the numbers, and `fused` gives the group's estimate.
#pragma once

#include "kernels/rules/information.hpp"
#include "kernels/rules/moments.hpp"
#include "kernels/type_list.hpp"

namespace fusegrad::kernels {

/// Every rule, in the order of `fusegrad::Rule`.
using Rules = TypeList<Average, Mixture, Sample, Information, Intersection>;

}  // namespace fusegrad::kernels
