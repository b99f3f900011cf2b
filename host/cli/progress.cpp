#include "host/cli/progress.hpp"

#include <algorithm>
#include <cstdio>
#include <string>
#include <utility>

#include <fmt/format.h>
#include <unistd.h>

namespace fusegrad::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kFirstWait(1000);
constexpr std::chrono::milliseconds kLaterWaits(200);
constexpr const char* kEraseLine = "\r\x1b[K";

}  // namespace

Progress::Progress() : next_(Clock::now() + kFirstWait), on_(isatty(STDERR_FILENO) != 0) {}

void Progress::show(std::string_view verb, std::size_t rows, std::size_t part, std::size_t whole) {
  if (!on_ || Clock::now() < next_) return;
  const std::string share = whole > 0 ? fmt::format(" ({}%)", 100 * std::min(part, whole) / whole) : "";
  show(fmt::format("{} {} rows{}", verb, rows, share));
}

void Progress::show(std::string_view text) {
  if (!on_ || Clock::now() < next_) return;
  next_ = Clock::now() + kLaterWaits;
  shown_ = true;
  std::fputs(fmt::format("{}{}", kEraseLine, text).c_str(), stderr);
}

void Progress::report(std::string_view text) {
  std::fputs(fmt::format("{}{}\n", std::exchange(shown_, false) ? kEraseLine : "", text).c_str(), stderr);
}

void Progress::stop() {
  if (on_ && shown_) std::fputs(kEraseLine, stderr);
  on_ = false;
}

}  // namespace fusegrad::cli
