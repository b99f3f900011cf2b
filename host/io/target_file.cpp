#include "host/io/target_file.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "host/arrays/estimate_view.hpp"
#include "host/io/estimate_reader.hpp"
#include "host/io/input_error.hpp"

namespace fusegrad::host {
namespace {

void require_valid(Estimate target) {
  static const Runtime kRuntime({.backend = "cpu", .threads = 1});
  target.cov.resize(target.mean.size() * target.mean.size());
  const Status fault =
      screen(kRuntime, {target.mean, target.cov}, static_cast<int>(target.mean.size()), false).front();
  if (fault != Status::ok) throw MalformedRow(fmt::format("this target is {}", to_string(fault)));
}

}  // namespace

TargetTable read_targets(const Source& source, const std::vector<std::string>& names, Reading* reading,
                         bool strictly) {
  constexpr std::string_view kAny = TargetTable::kAnyObject;
  Input input(source);
  const auto reader = EstimateReader::open(input, {.targets = true, .names = names, .reading = reading});
  TargetTable targets;
  std::map<std::pair<Id, Id>, std::size_t> line_of;
  reader->require_each_row([&] {
    const Estimate& target = reader->estimate();
    if (strictly) require_valid(target);
    const bool has_sender = !reader->text(Key::sender).value_or("").empty();
    const Id sender(has_sender ? reader->id(Key::sender) : kAny);
    // What `fuse --by sender` writes has no object.
    const std::string_view unnamed = has_sender ? kAny : kOnlyObject;
    // A line of JSON that lacks both may only have lost its key.
    const bool is_named = reader->text(Key::object) || (!has_sender && reader->dim() == 0);
    const Id object(is_named ? reader->id(Key::object) : unnamed);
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
  if (strictly && line_of.empty()) throw InputError(input.name(), "the file has no targets");
  return targets;
}

TargetRows::TargetRows(const Source& source, Content content) : path(source.name) {
  content.targets = true;
  Input input(source);
  const auto reader = EstimateReader::open(input, content);
  names = reader->axes().names;
  reader->require_each_row([&] {
    const Estimate& target = reader->estimate();
    if (!rows.empty() && target.mean.size() != rows.front().estimate.mean.size())
      throw MalformedRow(fmt::format("this row has {} axes, but the first has {}", target.mean.size(),
                                     rows.front().estimate.mean.size()));
    if (!std::ranges::all_of(target.mean, [](double value) { return std::isfinite(value); }))
      throw MalformedRow("the mean is not finite");
    Id object(reader->text(Key::object).value_or(""));
    if (content.needs_ids) {
      const Key key = reader->text(Key::object) ? Key::object : Key::sender;
      object = reader->text(key) ? reader->id(key) : kOnlyObject;
    }
    const double time = content.truth && reader->text(Key::time) ? reader->time() : NAN;
    rows.push_back(
        {object, Id(reader->text(Key::scene) ? reader->id(Key::scene) : ""), time, reader->line(), target});
  });
}

}  // namespace fusegrad::host
