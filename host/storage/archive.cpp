#include "host/storage/archive.hpp"

#include <fstream>

#include <boost/crc.hpp>

#include "host/storage/output_file.hpp"

namespace fusegrad::host {
namespace {

std::uint32_t checksum_of(const void* data, std::size_t size) {
  boost::crc_32_type crc;
  crc.process_bytes(data, size);
  return crc.checksum();
}

}  // namespace

std::string FileKind::header() const {
  ArchiveWriter out{std::string(magic)};
  out(version);
  return out.bytes;
}

void FileKind::check(std::string_view& bytes) const {
  if (bytes.empty()) throw UnusableFile("it is empty");
  if (!bytes.starts_with(magic)) throw UnusableFile("it is not " + std::string(name));
  ArchiveReader in{bytes.substr(magic.size())};
  if (const auto found = in.get<std::uint32_t>(); found != version) {
    throw UnusableFile("it has the version " + std::to_string(found) + ", and this release reads version " +
                       std::to_string(version));
  }
  bytes = in.bytes;
}

void append_record(std::string& bytes, std::string_view content) {
  const std::uint64_t length = content.size();
  ArchiveWriter out{std::move(bytes)};
  out(length, checksum_of(&length, sizeof length));
  out.bytes += content;
  out(checksum_of(content.data(), content.size()));
  bytes = std::move(out.bytes);
}

std::optional<std::string_view> take_record(std::string_view& bytes) {
  constexpr std::size_t kAround = sizeof(std::uint64_t) + 2 * sizeof(std::uint32_t);
  if (bytes.size() < kAround) return {};
  ArchiveReader in{bytes};
  const auto verify = [&](const void* data, std::size_t size) {
    if (in.get<std::uint32_t>() != checksum_of(data, size))
      throw UnusableFile("it is damaged: its checksum is wrong");
  };
  const auto length = in.get<std::uint64_t>();
  verify(&length, sizeof length);
  if (length > bytes.size() - kAround) return {};
  const std::string_view content = in.bytes.substr(0, length);
  in.bytes.remove_prefix(length);
  verify(content.data(), content.size());
  bytes = in.bytes;
  return content;
}

void with_file(const std::filesystem::path& path, const std::function<void(std::string_view)>& use) {
  std::error_code failure;
  const std::uintmax_t size = std::filesystem::file_size(path, failure);
  if (failure) throw std::system_error(failure, "cannot read " + path.string());
  std::string bytes(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes)))
    throw std::system_error(errno, std::generic_category(), "cannot read " + path.string());
  try {
    use(bytes);
  } catch (const UnusableFile& fault) {
    throw UnusableFile(path.string() + ": " + fault.what());
  }
}

void replace_file(const std::filesystem::path& path, std::string_view bytes) {
  OutputFile file(std::filesystem::absolute(path));
  file.write(bytes);
  file.sync();
  file.commit();
}

}  // namespace fusegrad::host
