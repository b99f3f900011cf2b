#include "host/io/target_file.hpp"

#include <map>
#include <utility>

#include "host/io/estimate_reader.hpp"
#include "host/io/input_error.hpp"

namespace fusegrad::host {

TargetTable read_targets(const std::string& path) {
  constexpr std::string_view kAny = TargetTable::kAnyObject;
  EstimateReader reader(path, EstimateReader::Covariance::optional);
  const auto sender_column = reader.find("sender");
  const auto object_column = reader.find("object");  // What `fuse --by sender` writes has none.
  TargetTable targets;
  std::map<std::pair<Id, Id>, std::size_t> lines;
  try {
    while (reader.next()) {
      const Estimate& target = reader.estimate();
      const Id sender(sender_column && !reader.text(*sender_column).empty() ? reader.id(*sender_column)
                                                                            : kAny);
      const Id object(object_column ? reader.id(*object_column) : kAny);
      if (const auto [earlier, is_new] = lines.try_emplace({sender, object}, reader.line()); !is_new) {
        throw MalformedRow(
            fmt::format("object {:?} already has a target, on line {}", object, earlier->second));
      }
      if (sender == kAny) {
        targets.set(object, target);
      } else {
        targets.set(sender, object, target);
      }
    }
  } catch (const MalformedRow& fault) {
    throw InputError(path, reader.line(), fault.what());
  }
  return targets;
}

}  // namespace fusegrad::host
