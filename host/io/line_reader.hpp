#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "host/io/input_file.hpp"

namespace fusegrad::host {

inline bool is_comment(std::string_view line) { return line.starts_with('#') || line.starts_with("//"); }

/// In a table an id may start with `#` too, but a space after it makes the row a comment.
inline bool comments_out_a_row(std::string_view line) {
  return line.starts_with("# ") || line.starts_with("// ");
}

/// The lines of a file, whether they end in LF, CRLF, CR or, the last, in nothing.
class LineReader {
 public:
  static constexpr std::size_t kLongestLine = std::size_t{16} << 20;  // Twice what the largest d needs

  explicit LineReader(const std::string& path) : file_(path) {}

  /// Moves to the next line, if there is one.
  bool next();

  /// The current line without its end or a byte-order mark, valid until `next`.
  [[nodiscard]] std::string_view text() const { return text_; }

  /// Counted from 1.
  [[nodiscard]] std::size_t number() const { return number_; }

  [[nodiscard]] std::size_t bytes_read() const { return dropped_ + start_; }
  [[nodiscard]] const std::string& name() const { return file_.name(); }

 private:
  bool refill();

  InputFile file_;
  std::string buffer_;
  std::size_t dropped_ = 0;  ///< The bytes before the buffer
  std::size_t start_ = 0;    ///< Where the next line starts in the buffer
  bool after_cr_ = false;
  std::string_view text_;
  std::size_t number_ = 0;
};

}  // namespace fusegrad::host
