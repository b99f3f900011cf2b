#include "host/io/target_file.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "host/arrays/degrees.hpp"
#include "host/arrays/estimate_view.hpp"
#include "host/arrays/forms.hpp"
#include "host/io/estimate_reader.hpp"
#include "host/io/input_error.hpp"

namespace fusegrad::host {
namespace {

/// Gives a file's targets in radians, and their orientations in the form that the messages have.
class TargetReader {
 public:
  TargetReader(EstimateReader& reader, const Content& content) : names(reader.axes().names), reader_(reader) {
    const std::optional<Orientation> own_form = orientation_among(names);
    if (const auto wanted = orientation_among(content.names);
        own_form && wanted && own_form->form != wanted->form) {
      other_form_ = own_form;
      names = in_other_form(names);
    }
    if (content.reading == nullptr || !content.reading->options().degrees || reader.is_in_radians()) return;
    const std::vector<std::string>& own = names;
    std::vector<int> angles = content.angles;
    for (int& axis : std::span(angles).first(own.empty() || content.names.empty() ? 0 : angles.size()))
      axis = static_cast<int>(std::ranges::find(own, content.names[axis]) - own.begin());
    in_degrees_ = angular_axes(own.empty() ? content.names : own, angles);
  }

  Estimate estimate() {
    Estimate target = reader_.estimate();
    scale_axes(target.mean, target.cov, target.mean.size(), in_degrees_, kDegree);
    if (other_form_ && !other_form_->change_form(target.mean, target.cov))
      throw MalformedRow("the orientation lacks an axis, so it cannot take the form that the messages have");
    return target;
  }

  std::vector<std::string> names;

 private:
  std::optional<Orientation> other_form_;
  EstimateReader& reader_;
  std::vector<int> in_degrees_;
};

}  // namespace

/// The probe is an estimate at the target, with a covariance far smaller than the target's. A fault of its
/// value alone, as an expression may have at that point, says nothing about the target.
Status fault_of_target(Estimate target, const Cost* cost) {
  static const Runtime kRuntime({.backend = "cpu", .threads = 1});
  const std::size_t dim = target.mean.size();
  const bool has_cov = !target.cov.empty();
  target.cov.resize(dim * dim);
  const Status fault = screen(kRuntime, {target.mean, target.cov}, static_cast<int>(dim), false).front();
  if (fault != Status::ok || cost == nullptr || cost->info().of_group) return fault;
  if (!cost->fits(static_cast<int>(dim))) return Status::dimension_mismatch;
  if (!has_cov) return Status::ok;
  std::vector<double> probe(dim * dim);
  for (std::size_t at = 0; at < probe.size(); at += dim + 1)
    probe[at] = target.cov[at] > 0 ? 1e-6 * target.cov[at] : 1;
  const Status status = kRuntime
                            .apply({.name = "cost", .cost = *cost}, {{"mean", {target.mean, {1, dim}}},
                                                                     {"cov", probe},
                                                                     {"target_mean", target.mean},
                                                                     {"target_cov", target.cov}})
                            .get<Status>("status")
                            .front();
  return status == Status::not_positive_definite ? status : Status::ok;
}

TargetTable read_targets(const Source& source, Content content,
                         const std::function<void(const Estimate&)>& check, TargetRows* moving) {
  constexpr std::string_view kAny = TargetTable::kAnyObject;
  Input input(source);
  content.targets = true;
  content.may_move = moving != nullptr;
  const auto reader = EstimateReader::open(input, content);
  TargetReader rows(*reader, content);
  TargetTable targets;
  std::map<std::pair<Id, Id>, std::size_t> line_of;
  std::vector<TargetRows::Row> in_time;
  bool moves = false;
  reader->require_each_row([&] {
    const Estimate target = rows.estimate();
    if (check) check(target);
    const bool has_sender = !reader->text(Key::sender).value_or("").empty();
    const Id sender(has_sender ? reader->id(Key::sender) : kAny);
    // What `fuse --by sender` writes has no object.
    const std::string_view unnamed = has_sender ? kAny : kOnlyObject;
    // A line of JSON that lacks both may only have lost its key.
    const bool is_named = reader->text(Key::object) || (!has_sender && reader->dim() == 0);
    const Id object(is_named ? reader->id(Key::object) : unnamed);
    const auto [earlier, is_new] = line_of.try_emplace({sender, object}, reader->line());
    if (moving != nullptr && reader->text(Key::time)) {
      in_time.push_back(
          {object, {}, is_new ? reader->time_if_any() : reader->time(), reader->line(), target});
      moves = moves || !is_new;
    } else if (!is_new) {
      throw MalformedRow(
          fmt::format("object {} already has a target, on line {}", excerpt(object), earlier->second));
    }
    if (sender == kAny) {
      targets.set(object, target);
    } else {
      targets.set(sender, object, target);
    }
  });
  if (check && line_of.empty()) throw InputError(input.name(), "the file has no targets");
  if (moves) {
    moving->path = source.name;
    moving->names = rows.names;
    moving->rows = std::move(in_time);
  }
  return targets;
}

TargetRows::TargetRows(const Source& source, Content content) : path(source.name) {
  content.targets = true;
  Input input(source);
  const auto reader = EstimateReader::open(input, content);
  TargetReader in_radians(*reader, content);
  names = in_radians.names;
  reader->require_each_row([&] {
    const Estimate target = in_radians.estimate();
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
    const double time =
        content.truth && (!reader->text(Key::time).value_or("").empty() || !std::isnan(reader->time_if_any()))
            ? reader->time()
            : NAN;
    rows.push_back(
        {object, Id(reader->text(Key::scene) ? reader->id(Key::scene) : ""), time, reader->line(), target});
  });
}

}  // namespace fusegrad::host
