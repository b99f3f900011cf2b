/// Values as bytes, for the files that hold a program's state. Numbers are little-endian, and a sequence has
/// its length first. One function `each_field(archive, value)` gives a struct's layout in both directions.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace fusegrad::host {

static_assert(std::endian::native == std::endian::little);

/// Why a file's bytes cannot be used, in words that follow its path.
struct UnusableFile : std::runtime_error {
  using runtime_error::runtime_error;
};

[[noreturn]] inline void refuse_as_damaged() {
  throw UnusableFile("it is damaged: its parts do not fit together");
}

template <bool Reads>
class Archive {
 public:
  static constexpr bool kReads = Reads;

  /// A writer's bytes so far, or those that a reader has left.
  std::conditional_t<Reads, std::string_view, std::string> bytes{};

  void operator()(auto&&... values) {
    (move(const_cast<std::remove_cvref_t<decltype(values)>&>(values)), ...);
  }

  template <class T>
  T get() {
    T value{};
    move(value);
    return value;
  }

 private:
  void move_bytes(void* data, std::size_t size) {
    if constexpr (Reads) {
      if (size > bytes.size()) refuse_as_damaged();
      if (size > 0) std::memcpy(data, bytes.data(), size);
      bytes.remove_prefix(size);
    } else if (size > 0) {
      bytes.append(static_cast<const char*>(data), size);
    }
  }

  /// A false length must allocate nothing.
  std::size_t move_length(std::uint64_t length, std::size_t bytes_each) {
    move(length);
    if (Reads && length > bytes.size() / bytes_each) refuse_as_damaged();
    return length;
  }

  void move(bool& value) {
    auto byte = static_cast<std::uint8_t>(value);
    move(byte);
    if constexpr (Reads) value = byte != 0;
  }

  template <class T>
  void move(std::optional<T>& value) {
    bool has_value = value.has_value();
    move(has_value);
    if constexpr (Reads) value = has_value ? std::optional<T>(get<T>()) : std::nullopt;
    if (!Reads && value) move(*value);
  }

  template <class Key, class Value, class Less>
  void move(std::map<Key, Value, Less>& map) {
    const std::size_t length = move_length(map.size(), 1);
    for (std::size_t at = 0; Reads && at < length; ++at) move(map[get<Key>()]);
    for (auto entry = map.begin(); !Reads && entry != map.end(); ++entry)
      (*this)(entry->first, entry->second);
  }

  template <class T>
  void move(T& value) {
    if constexpr (std::is_scalar_v<T>) {
      move_bytes(&value, sizeof value);
    } else if constexpr (!requires { value.resize(0); }) {
      each_field(*this, value);
    } else if constexpr (std::is_scalar_v<typename T::value_type>) {
      const std::size_t length = move_length(value.size(), sizeof value[0]);
      if constexpr (Reads) value.resize(length);
      move_bytes(value.data(), length * sizeof value[0]);
    } else {
      const std::size_t length = move_length(value.size(), 1);
      if constexpr (Reads) value.clear();
      for (std::size_t at = 0; at < length; ++at) move(Reads ? value.emplace_back() : value[at]);
    }
  }
};

using ArchiveWriter = Archive<false>;
using ArchiveReader = Archive<true>;

/// What a file is, in its first bytes.
struct FileKind {
  std::string_view magic;
  std::uint32_t version;
  std::string_view name;  ///< As in "a tracker's file"

  [[nodiscard]] std::string header() const;
  /// Takes the header off. Throws `UnusableFile` for any other.
  void check(std::string_view& bytes) const;
};

/// Appends a record: the length of its content, a CRC-32 of that length, the content, and its CRC-32.
void append_record(std::string& bytes, std::string_view content);
/// Takes a record off, and returns its content. Returns nothing if the bytes end inside it. Throws
/// `UnusableFile` if a checksum is wrong.
std::optional<std::string_view> take_record(std::string_view& bytes);

/// Calls `use` with a file's bytes, and puts the path before the cause of an `UnusableFile`.
void with_file(const std::filesystem::path& path, const std::function<void(std::string_view)>& use);
/// The old file stays until the new one is on the disk.
void replace_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace fusegrad::host
