#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "host/shares/share_file.hpp"

namespace fusegrad::shares {

/// One party's shares, summed per object. Whatever does not fit throws `ShareError`, which names the files.
class Sums {
 public:
  /// Sums the shares in one file. `names` are for its axes, if it only numbers them.
  Sums(std::string name, const Source& source, const std::vector<std::string>& names = {});

  /// Adds the same party's shares of other inputs. Named axes are matched by name.
  void add(const Sums& more);

  [[nodiscard]] const ShareHeader& header() const { return header_; }

  /// In the order in which their objects first appeared.
  [[nodiscard]] std::span<const ShareRecord> records() const { return records_; }

  /// Adds every party's sums of the same inputs, which leaves the information forms themselves.
  /// Their axes are those of the first.
  static std::vector<ShareRecord> reveal(std::span<const Sums> all);

 private:
  void add(const ShareRecord& record);
  /// Returns where each of the other's axes is among these, which it may add to. It is empty if they are
  /// alike.
  std::vector<std::size_t> places_for(const Sums& other);
  void check_parties_match(const Sums& other) const;

  std::string name_;
  ShareHeader header_;
  std::vector<ShareRecord> records_;
  std::unordered_map<Id, std::size_t> position_of_;
};

}  // namespace fusegrad::shares
