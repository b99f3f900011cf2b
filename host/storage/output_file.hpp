#pragma once

#include <cstdio>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace fusegrad::host {

using TextSink = std::function<void(std::string_view)>;

/// A file that gets its name only once it is whole, so a failed run leaves the earlier one as it was.
/// Standard output ("-"), pipes and devices are written directly.
class OutputFile {
 public:
  /// Only its owner can read a file that `is_private`, from its first byte on.
  explicit OutputFile(const std::string& path, bool is_private = false);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::string_view text);
  [[nodiscard]] TextSink sink() {
    return [this](std::string_view text) { write(text); };
  }

  /// Waits until what has been written is on the disk.
  void sync();
  /// Finishes the writing, which may yet fail, but does not give the file its name.
  void close();
  void commit();

  [[nodiscard]] bool is_terminal() const;

  /// Removes the drafts of all unfinished files. A signal handler may call this.
  static void remove_drafts();

 private:
  void flush();
  [[noreturn]] void fail() const;

  std::string name_;
  std::filesystem::path destination_;
  std::filesystem::path draft_;
  std::FILE* file_ = stdout;
  std::string pending_;
};

}  // namespace fusegrad::host
