#include "host/io/line_reader.hpp"

#include <array>
#include <cstring>
#include <utility>

#include "host/io/input_error.hpp"

namespace fusegrad::host {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr std::size_t kBlock = 1 << 16;

/// Refuses a file that starts as some well-known binary format does, and says what to do with it.
void refuse_binary(std::string_view start, const std::string& name) {
  using namespace std::string_view_literals;
  constexpr std::array<std::pair<std::string_view, std::string_view>, 8> kFormats{{
      {"PAR1\x15", "a Parquet file; read it in Python with fusegrad.read_messages, or convert it to CSV"},
      {"ARROW1\0"sv, "an Arrow file; read it in Python with pyarrow, or convert it to CSV"},
      {"\x1f\x8b", "compressed with gzip; unpack it, or pipe it in with gzip -dc FILE | fusegrad COMMAND -"},
      {"\x28\xb5\x2f\xfd",
       "compressed with zstd; unpack it, or pipe it in with zstd -dc FILE | fusegrad COMMAND -"},
      {"\xfd"
       "7zXZ",
       "compressed with xz; unpack it, or pipe it in with xz -dc FILE | fusegrad COMMAND -"},
      {"BZh91AY&SY",
       "compressed with bzip2; unpack it, or pipe it in with bzip2 -dc FILE | fusegrad COMMAND -"},
      {"\x04\x22\x4d\x18",
       "compressed with LZ4; unpack it, or pipe it in with lz4 -dc FILE | fusegrad COMMAND -"},
      {"PK\x03\x04", "a zip archive or a spreadsheet; unpack it, or save it as CSV UTF-8"},
  }};
  std::string first(start.substr(0, 10));
  if (first.starts_with("BZh") && first.size() > 3) first[3] = '9';  // The block size
  for (const auto& [signature, what] : kFormats) {
    if (first.starts_with(signature)) throw InputError(name, fmt::format("this is {}", what));
  }
}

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
  if (dropped_ + kept == 0) refuse_binary(buffer_, name());
  return buffer_.size() > kept;
}

}  // namespace fusegrad::host
