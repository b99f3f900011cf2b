#pragma once

#include <string>
#include <vector>

#include "fusegrad/cost.hpp"
#include "fusegrad/target_table.hpp"
#include "host/io/estimate_reader.hpp"

namespace fusegrad::host {

/// Returns why no message could be answered against this target, or `ok`. `cost` may be null.
Status fault_of_target(Estimate target, const Cost* cost);

/// The rows of a file of targets as they stand, for those who match or interpolate them. Faults are as above.
struct TargetRows {
  struct Row {
    Id object;  ///< These two are empty if the file has none.
    Id scene;
    double time;  ///< NaN likewise
    std::size_t line;
    Estimate estimate;
  };

  TargetRows() = default;
  TargetRows(const Source& source, Content content);

  std::string path;
  std::vector<std::string> names;  ///< The axes' names, if the file has any
  std::vector<Row> rows;
};

/// Throws `InputError` for any row that cannot be read or is given twice: passing over it would compare
/// its object with the default, without a word. A file that names its axes must have those in the content.
/// With a `check`, which may throw `MalformedRow` for any target, a file with no rows is refused too.
///
/// With `moving`, an object may have rows at several times. If one has, all the rows go there instead.
TargetTable read_targets(const Source& source, Content content = {},
                         const std::function<void(const Estimate&)>& check = {},
                         TargetRows* moving = nullptr);

}  // namespace fusegrad::host
