#pragma once

#include <cstddef>
#include <cstdio>
#include <memory>
#include <span>
#include <string>

namespace fusegrad::host {

/// The bytes of a file, or of standard input ("-"). Any failure throws `InputError`.
class InputFile {
 public:
  explicit InputFile(const std::string& path);

  /// Returns how many bytes it read, which is fewer than asked for only at the end.
  std::size_t read(std::span<char> bytes);

  [[nodiscard]] const std::string& name() const { return name_; }

 private:
  std::string name_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

}  // namespace fusegrad::host
