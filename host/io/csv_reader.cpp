#include "host/io/csv_reader.hpp"

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstring>
#include <new>

#include <csv.h>

#include "host/io/input_error.hpp"

namespace fusegrad::host {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

std::string column_name(std::string_view cell) {
  const std::size_t first = cell.find_first_not_of("# ");  // NumPy starts a header with "# ".
  if (first == std::string_view::npos) return {};
  std::string name(cell.substr(first, cell.find_last_not_of(' ') + 1 - first));
  for (char& letter : name) {
    letter = letter == ' ' || letter == '-'
                 ? '_'
                 : static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return name;
}

}  // namespace

/// libcsv, fed a line at a time.
class CsvReader::Splitter {
 public:
  explicit Splitter(char separator) {
    csv_init(&parser_, 0);
    csv_set_delim(&parser_, separator);
    if (separator == '\t')
      csv_set_space_func(&parser_, [](unsigned char c) { return static_cast<int>(c == ' '); });
  }
  Splitter(const Splitter&) = delete;
  Splitter& operator=(const Splitter&) = delete;
  ~Splitter() { csv_free(&parser_); }

  /// Returns whether the line ends a row, and then fills `cells`. It does not if a quote is still open.
  bool feed(std::string_view line, std::vector<std::string_view>& cells) {
    if (row_ended_) {
      text_.clear();
      ends_.clear();
    }
    row_ended_ = false;
    csv_set_opts(&parser_, CSV_REPALL_NL);  // An empty line is a row too.
    if (csv_parse(&parser_, line.data(), line.size(), on_cell, on_row, this) != line.size())
      throw std::bad_alloc();
    if (!row_ended_) return false;
    cells.clear();
    std::size_t start = 0;
    for (const std::size_t end : ends_) {
      cells.emplace_back(text_.data() + start, end - start);
      start = end;
    }
    return true;
  }

 private:
  static void on_cell(void* text, std::size_t size, void* self) {
    auto& splitter = *static_cast<Splitter*>(self);
    splitter.text_.append(static_cast<const char*>(text), size);
    splitter.ends_.push_back(splitter.text_.size());
  }

  static void on_row(int /*terminator*/, void* self) { static_cast<Splitter*>(self)->row_ended_ = true; }

  csv_parser parser_{};
  std::string text_;
  std::vector<std::size_t> ends_;
  bool row_ended_ = false;
};

CsvReader::CsvReader(const std::string& path)
    : name_(path), file_(path == "-" ? stdin : std::fopen(path.c_str(), "rb"), [](std::FILE* file) {
        return file == stdin ? 0 : std::fclose(file);
      }) {
  if (!file_) throw InputError(name_, std::strerror(errno));
  find_header();
}

CsvReader::~CsvReader() = default;

/// Leaves the line in `text_`, ended by LF whether the file has LF, CRLF, CR or nothing.
bool CsvReader::read_line() {
  text_.clear();
  int byte = 0;
  while ((byte = getc_unlocked(file_.get())) != EOF && byte != '\n' && byte != '\r') {
    if (text_.size() == kLongestRow)
      throw InputError(name_, lines_read_ + 1, "the line is longer than 16 MiB");
    text_.push_back(static_cast<char>(byte));
  }
  if (byte == '\r') {
    if (const int after = getc_unlocked(file_.get()); after != '\n') std::ungetc(after, file_.get());
  }
  if (std::ferror(file_.get()) != 0) throw InputError(name_, std::strerror(errno));
  if (byte == EOF && text_.empty()) return false;
  if (text_.starts_with(kByteOrderMark)) text_.erase(0, kByteOrderMark.size());
  text_.push_back('\n');
  ++lines_read_;
  return true;
}

void CsvReader::find_header() {
  while (lines_read_ <= kMostLinesAboveHeader && read_line()) {
    if (text_.find('\0') != std::string::npos)
      throw InputError(name_, "this is not UTF-8 text; save it as CSV UTF-8");
    for (const char separator : {',', ';', '\t', '|'}) {
      splitter_ = std::make_unique<Splitter>(separator);
      if (!splitter_->feed(text_, cells_)) continue;
      header_.resize(cells_.size());
      std::ranges::transform(cells_, header_.begin(), column_name);
      const auto has = [&](std::string_view name) { return std::ranges::count(header_, name) > 0; };
      if (!has("mean_0") || !(has("object") || has("sender"))) continue;
      while (header_.back().empty()) header_.pop_back();
      separator_ = separator;
      row_line_ = lines_read_;
      return;
    }
  }
  throw InputError(name_, lines_read_ == 0
                              ? "the file is empty"
                              : "no header found: expected a line with the columns object and mean_0, "
                                "separated by commas, semicolons or tabs");
}

bool CsvReader::read_row() {
  if (!read_line()) return false;
  row_line_ = lines_read_;
  for (std::size_t size = text_.size(); !splitter_->feed(text_, cells_); size += text_.size()) {
    if (size > kLongestRow || !read_line())
      throw InputError(name_, row_line_, "a quote opens here and is never closed");
  }
  return true;
}

bool CsvReader::row_repeats_header() const {
  return cells_.size() >= header_.size() &&
         std::equal(header_.begin(), header_.end(), cells_.begin(),
                    [](const std::string& name, std::string_view cell) { return name == column_name(cell); });
}

bool CsvReader::next() {
  while (read_row()) {
    if (!std::ranges::all_of(cells_, &std::string_view::empty) && !row_repeats_header()) return true;
  }
  return false;
}

}  // namespace fusegrad::host
