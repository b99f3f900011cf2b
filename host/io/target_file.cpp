#include "host/io/target_file.hpp"

#include <map>
#include <utility>

#include "host/io/estimate_reader.hpp"
#include "host/io/input_error.hpp"

namespace fusegrad::host {

TargetTable read_targets(const std::string& path, const std::vector<std::string>& names) {
  constexpr std::string_view kAny = TargetTable::kAnyObject;
  LineReader lines(path);
  const auto reader = EstimateReader::open(lines, {.targets = true, .names = names});
  TargetTable targets;
  std::map<std::pair<Id, Id>, std::size_t> line_of;
  try {
    reader->for_each_row([&] {
      const Estimate& target = reader->estimate();
      const bool has_sender = !reader->text(Key::sender).value_or("").empty();
      const Id sender(has_sender ? reader->id(Key::sender) : kAny);
      // What `fuse --by sender` writes has no object.
      const Id object(reader->text(Key::object) || !has_sender ? reader->id(Key::object) : kAny);
      if (const auto [earlier, is_new] = line_of.try_emplace({sender, object}, reader->line()); !is_new) {
        throw MalformedRow(
            fmt::format("object {} already has a target, on line {}", excerpt(object), earlier->second));
      }
      if (sender == kAny) {
        targets.set(object, target);
      } else {
        targets.set(sender, object, target);
      }
    });
  } catch (const MalformedRow& fault) {
    throw InputError(path, reader->line(), fault.what());
  }
  return targets;
}

}  // namespace fusegrad::host
