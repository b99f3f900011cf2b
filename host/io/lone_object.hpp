/// A file with no column `object` is about one object. A file of detections looks the same, but is not.
#pragma once

#include <optional>
#include <string_view>

#include "host/io/message_table.hpp"

namespace fusegrad::host {

/// Returns a row that shows several objects in a file with no ids, if one sender often has rows of one time
/// that are far apart. A few such rows are only outliers.
std::optional<Index> row_of_a_second_object(const MessageTable& table, const Sensors& sensors);

inline constexpr std::string_view kSeveralObjects =
    "there is no column object, but one sender often has rows of one time that are far apart. For several "
    "objects, add `rename` COLUMN=object, or track them with `associate` 0.999. For one in clutter, add "
    "`gate` "
    "0.999. If the sender's clock restarted, run each part of the log by itself";

}  // namespace fusegrad::host
