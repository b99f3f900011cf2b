#pragma once

#include <map>
#include <vector>

#include "host/pipeline/engine_inputs.hpp"
#include "host/pipeline/results.hpp"

namespace fusegrad::host {

/// The members of a run that have one dimension, and so go to the engine in one call.
struct Slice {
  std::vector<Index> members;
  std::vector<Index> rows;    ///< Each member's message
  std::vector<Index> group;   ///< Each member's position in `groups`. Empty if the members stand alone.
  std::vector<Index> groups;  ///< The run's number for each of the slice's groups
  std::vector<double> times;
  EngineInputs inputs;
  TargetColumns targets;
};

/// By the d of their messages once the axes are picked.
using Slices = std::map<int, Slice>;

/// Partitions the members of `results.groups` into slices, and gives a status to each that cannot go to the
/// engine. A group has the dimension of its target, if it has one, and else that of its first valid member.
/// Slices that are used again keep their memory, and none is left empty.
void partition(const Runtime& runtime, const Preprocessor& preprocessor, const MessageBatch& messages,
               ResultBatch& results, Slices& slices);

}  // namespace fusegrad::host
