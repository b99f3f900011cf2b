#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <utility>

#include "host/io/columns.hpp"
#include "host/io/line_reader.hpp"

namespace fusegrad::host {

/// Where a table comes from: a file, standard input ("-"), or columns in memory.
struct Source {
  Source() = default;
  Source(std::string path) : name(std::move(path)) {}
  Source(std::string its_name, std::shared_ptr<const Columns> its_columns)
      : name(std::move(its_name)), columns(std::move(its_columns)) {}

  [[nodiscard]] bool empty() const { return name.empty(); }

  std::string name;  ///< The path, or what errors call the columns
  std::shared_ptr<const Columns> columns;
};

/// A source that is being read. This is the one place that tells the formats apart.
class Input {
 public:
  /// Moves to the first line that is neither blank nor a comment. Throws `InputError`.
  explicit Input(Source source);

  [[nodiscard]] const std::string& name() const { return source_.name; }
  [[nodiscard]] std::size_t bytes_read() const { return lines_ ? lines_->bytes_read() : 0; }

  /// The lines of JSON Lines, or else null.
  [[nodiscard]] LineReader* json_lines() { return is_json_ ? lines_.get() : nullptr; }
  /// Finds the header of anything else. The table must not outlive the input.
  [[nodiscard]] std::unique_ptr<Table> table(const HeaderRule& rule);

 private:
  Source source_;
  std::unique_ptr<LineReader> lines_;
  bool is_json_ = false;
};

}  // namespace fusegrad::host
