#pragma once

#include <optional>
#include <string_view>

namespace fusegrad::host {

/// The seconds since 1970 of an ISO 8601 date, or date and time, as in `2024-03-01T09:30:00.25+01:00`. A
/// space may stand for the `T`. With no zone, it is UTC.
std::optional<double> read_iso_time(std::string_view text);

}  // namespace fusegrad::host
