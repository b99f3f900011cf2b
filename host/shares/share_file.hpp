/// The file of one party's shares, or of its sums. docs/private-fusion.md has the layout.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "fusegrad/messages.hpp"
#include "host/shares/information.hpp"

namespace fusegrad::shares {

inline constexpr std::uint32_t kFormatVersion = 2;
inline constexpr std::size_t kLongestId = std::size_t{16} << 20;  // As long as a line of a file

/// Shares that are damaged, or do not belong together.
struct ShareError : std::runtime_error {
  using runtime_error::runtime_error;
};

struct ShareHeader {
  int parties = 0;
  int party = 0;
  std::set<RingElement> origins;     ///< A random tag for each run of `share` that is in the file
  std::vector<std::string> names{};  ///< The names of every record's axes, or empty if they are numbered
  bool names_columns = false;        ///< Whether the results' columns have those names, as the inputs' had
};

struct ShareRecord {
  Id object;
  std::uint32_t count = 0;  ///< The messages that it sums
  InformationForm form;
};

class Checksum;

class ShareWriter {
 public:
  using Sink = std::function<void(std::string_view bytes)>;

  ShareWriter(Sink sink, const ShareHeader& header);
  ~ShareWriter();

  void write(const ShareRecord& record);
  void finish();

 private:
  void put(std::string_view bytes);
  void put(std::uint32_t number);
  void put(std::span<const RingElement> elements);

  Sink sink_;
  std::unique_ptr<Checksum> checksum_;
};

/// Fills as much as it can, and returns how much that is.
using Source = std::function<std::size_t(std::span<char> bytes)>;

/// Throws `ShareError`, and may do so after it has visited records: the checksum comes last.
ShareHeader read_shares(const Source& source, const std::function<void(const ShareRecord&)>& visit);

}  // namespace fusegrad::shares
