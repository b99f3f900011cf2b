#include "host/io/input_file.hpp"

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "host/io/input_error.hpp"

namespace fusegrad::host {

InputFile::InputFile(const std::string& path)
    : name_(path), file_(path == "-" ? stdin : std::fopen(path.c_str(), "rb"), [](std::FILE* file) {
        return file == stdin ? 0 : std::fclose(file);
      }) {
  if (!file_) throw InputError(name_, std::strerror(errno));
  std::error_code ignored;
  if (std::filesystem::exists(std::filesystem::path(path) / "metadata.yaml", ignored))
    throw InputError(name_, "this is a ROS 2 bag; turn it into tables with fusegrad-bag");
}

std::size_t InputFile::read(std::span<char> bytes) {
  const std::size_t size = std::fread(bytes.data(), 1, bytes.size(), file_.get());
  if (std::ferror(file_.get()) != 0) throw InputError(name_, std::strerror(errno));
  return size;
}

}  // namespace fusegrad::host
