#include "host/io/line_reader.hpp"

#include <cstring>
#include <utility>

#include "host/io/input_error.hpp"

namespace fusegrad::host {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr std::size_t kBlock = 1 << 16;

}  // namespace

bool LineReader::next() {
  const auto has_more = [&] { return start_ < buffer_.size() || refill(); };
  if (std::exchange(after_cr_, false) && has_more() && buffer_[start_] == '\n') ++start_;
  if (!has_more()) return false;

  std::size_t size = 0;
  while (true) {
    size += std::strcspn(buffer_.c_str() + start_ + size, "\r\n");
    if (size > kLongestLine) throw InputError(name(), number_ + 1, "the line is longer than 16 MiB");
    if (start_ + size == buffer_.size()) {
      if (!refill()) break;
    } else if (buffer_[start_ + size] == '\0') {
      ++size;
    } else {
      break;
    }
  }
  text_ = std::string_view(buffer_).substr(start_, size);
  if (text_.starts_with(kByteOrderMark)) text_.remove_prefix(kByteOrderMark.size());
  start_ += size;
  if (start_ < buffer_.size()) after_cr_ = buffer_[start_++] == '\r';
  ++number_;
  return true;
}

/// Drops the lines that are done, and returns whether there was more to read.
bool LineReader::refill() {
  buffer_.erase(0, start_);
  dropped_ += start_;
  start_ = 0;
  const std::size_t kept = buffer_.size();
  buffer_.resize(kept + kBlock);
  buffer_.resize(kept + file_.read(std::span(buffer_).subspan(kept)));
  return buffer_.size() > kept;
}

}  // namespace fusegrad::host
