/// Tables of messages, senders, poses and targets as arrays, through the command line's readers.
#include "host/python/tables.hpp"

#include <algorithm>

#include "host/arrays/array_rows.hpp"
#include "host/arrays/estimate_view.hpp"
#include "host/io/cells.hpp"
#include "host/io/input_error.hpp"
#include "host/io/lone_object.hpp"
#include "host/io/ros_layout.hpp"
#include "host/io/truth.hpp"
#include "host/options/setup.hpp"
#include "host/pipeline/engine_inputs.hpp"
#include "host/pipeline/job.hpp"

namespace fusegrad::python {
namespace {

/// Returns the rows' ids numbered as they first appear, and the text of each number.
nb::tuple renumbered(const Numbering& ids, std::span<const Index> number, std::span<const Index> rows) {
  host::GroupBatch groups;
  groups.rows.assign(rows.begin(), rows.end());
  groups.group_by(number);
  nb::list texts;
  for (const Index first : groups.first) texts.append(decoded(number.empty() ? "0" : ids[number[first]]));
  return nb::make_tuple(to_numpy(std::move(groups.group)), texts);
}

nb::object copy_of(const ArrayViews& arrays, const std::string& name, const std::vector<std::size_t>& shape) {
  const std::span<const double> values = host::values_of<double>(arrays, name);
  return to_numpy(std::vector(values.begin(), values.end()), shape);
}

/// Returns the d of the first row that some rule could use, or else the first file's.
std::size_t first_valid_dim(const host::MessageTable& table, const Runtime& runtime) {
  for (std::size_t row = 0; row < table.size() && !table.batch().mean.is_uniform(); ++row) {
    const auto [mean, cov] = host::view_of(table.batch(), row).copy();
    if (mean.empty()) continue;
    const Status fault = host::screen(runtime, {mean, cov}, static_cast<int>(mean.size()), true).front();
    if (fault == Status::ok || fault == Status::not_positive_definite) return mean.size();
  }
  return table.first_dim();
}

/// Returns how tables are to be read under these keywords.
host::Reading reading_from(const nb::dict& keywords) {
  host::Options options = options_of("associate", keywords);
  host::resolve(options);
  return host::reading_of(options);
}

/// Returns the fields of `Messages`, and where each came from, with the rejects and the warnings.
nb::tuple read_messages(const nb::list& given, const nb::dict& keywords, std::size_t dim, bool has_transforms,
                        bool drops_repeats, const Runtime& runtime) {
  host::Options options = options_of("associate", keywords);
  host::resolve(options);
  std::vector<host::Source> sources;
  for (const nb::handle source : given) sources.push_back(source_of(source));
  host::Reading reading = host::reading_of(options);
  if (has_transforms) reading.frames().expect_transforms();
  std::optional<host::MessageTable> read;
  std::vector<Index> rows;
  host::Job job;
  host::EngineInputs inputs;
  {
    EngineCall call;
    host::MessageTable& table = read.emplace(sources,
                                             host::ReadOptions{.keep = options.job.keep,
                                                               .keeps_uncounted = !options.has("keep"),
                                                               .drops_repeats = drops_repeats,
                                                               .names = options.steps.names,
                                                               .scene = options.scene,
                                                               .reading = &reading},
                                             runtime, [&](host::MessageTable& /*so_far*/) { call.check(); });
    if (dim == 0) dim = first_valid_dim(table, runtime);
    for (Index row = 0; std::cmp_less(row, table.size()); ++row)
      dim > 0 && table.batch().mean[row].size() == dim ? rows.push_back(row)
                                                       : table.set_aside(row, Status::dimension_mismatch);
    job.sensors = host::sensors_of(options, table.names());
    if (!job.sensors.fits(static_cast<int>(dim)))
      throw std::invalid_argument(fmt::format("axes must name some of the axes from 0 to {}", dim - 1));
    job.steps = std::make_shared<const ChannelSteps>(
        ChannelSteps{.names = table.names(), .degrees = options.steps.degrees});
    dim = job.sensors.kept_dim(static_cast<int>(dim));
    host::Preprocessor preprocessor(job);
    std::erase_if(rows, [&](Index row) {
      const bool is_malformed = preprocessor.admit(table.batch(), row) == Status::malformed;
      if (is_malformed) table.set_aside(row, Status::malformed, "the range is negative");
      return is_malformed;
    });
    inputs.gather(preprocessor, table.batch(), rows, dim, Precision::f64);
  }
  const MessageBatch& batch = read->batch();
  nb::dict fields;
  fields["mean"] = copy_of(inputs.arrays, "mean", {rows.size(), dim});
  fields["cov"] = copy_of(inputs.arrays, "cov", {rows.size(), dim, dim});
  if (inputs.arrays.contains("pose")) {
    const std::size_t size = inputs.arrays.at("pose").size / rows.size();
    fields["pose"] = copy_of(inputs.arrays, "pose", {rows.size(), size});
    if (inputs.arrays.contains("pose_cov"))
      fields["pose_cov"] = copy_of(inputs.arrays, "pose_cov", {rows.size(), size, size});
  }
  const auto add_ids = [&](const std::string& name, const Numbering& ids, std::span<const Index> number) {
    const nb::tuple own = renumbered(ids, number, rows);
    fields[name.c_str()] = own[0];
    fields[(name + "_ids").c_str()] = own[1];
  };
  add_ids("sender", batch.senders, batch.sender);
  add_ids("object", batch.objects, batch.object);
  if (!options.scene.empty()) add_ids("scene", batch.scenes, batch.scene);
  fields["counter"] = to_numpy(host::picked(batch.counter, 1, rows));
  fields["epoch"] = to_numpy(host::picked(batch.epoch, 1, rows));
  fields["time"] = to_numpy(host::picked(batch.time, 1, rows));
  if (!read->names().empty()) fields["names"] = StateSpace(read->names(), job.sensors).kept();

  nb::dict origins = positions_of(*read, rows);
  origins["header"] = read->header();
  origins["rejects"] = rejects_of(*read, sources);
  origins["warnings"] = reading.warnings();
  origins["origin"] = origin_of(reading);
  origins["superseded"] = read->superseded;
  origins["grouping_error"] =
      std::string(host::row_of_a_second_object(*read, job.sensors) ? host::kSeveralObjects : "");
  return nb::make_tuple(fields, origins);
}

/// Returns the inputs that the table gives, with a row for each of `ids`.
nb::dict read_senders(nb::handle source, const std::vector<std::string>& ids, int dim,
                      const Operation& settings, const nb::dict& keywords) {
  ChannelSteps steps{.names = settings.names,
                     .correct = settings.correct.models.empty() ? "" : settings.correct.models.front(),
                     .pose_senders = ids,
                     .motion = settings.motion};
  host::Job job;
  job.sensors = settings.sensors;
  job.dim = settings.sensors.kept_dim(dim);
  host::Reading reading = reading_from(keywords);
  std::set<std::string> in_models = host::names_in(steps.motion);
  in_models.merge(host::names_in(steps.correct));
  const host::SenderFile file(source_of(source), in_models, reading);
  if (!ids.empty() && file.senders().size() > 0 &&
      std::ranges::none_of(ids, [&](const Id& id) { return file.has(id); }))
    host::refuse_unheard_senders(source_of(source).name, file.senders()[0], ids.front());
  file.apply_to(steps, job.sensors, job.dim);
  job.steps = std::make_shared<const ChannelSteps>(steps);
  job.task = host::Task::transform;
  host::Preprocessor preprocessor(job, true);
  for (const std::string& id : ids) preprocessor.number(id);
  ArrayViews tables;
  preprocessor.add_tables(tables);
  const auto of_ids = [&](const std::string& name) {
    std::vector<std::size_t> shape = tables.at(name).shape.value_or(std::vector<std::size_t>(1));
    shape[0] = ids.size();
    return copy_of(tables, name, shape);
  };
  nb::dict inputs;
  for (const char* name : {"bias", "scale", "delay", "mount", "lever", "drift", "drift_time"}) {
    if (tables.contains(name)) inputs[name] = of_ids(name);
  }
  if (!steps.process_noise.empty()) inputs["process_noise"] = to_numpy(steps.process_noise);
  const Correction correct = preprocessor.operation({}).correct;
  if (!correct.models.empty())
    inputs["correct"] = correct.models.size() < ids.size()
                            ? correct.models
                            : std::vector(correct.models.begin(), correct.models.begin() + std::ssize(ids));
  nb::dict parameters;
  for (std::size_t column = 0; const std::string& name : correct.parameters)
    parameters[name.c_str()] = of_ids("correct_params").attr("take")(column++, 1);
  for (const std::string& name : steps.motion.parameters)
    parameters[name.c_str()] = steps.parameters.at(name);
  if (nb::len(parameters) > 0) inputs["params"] = parameters;
  return inputs;
}

PoseTable read_poses(nb::handle given, const std::vector<std::string>& ids, const nb::dict& keywords) {
  const host::Source source = source_of(given);
  host::Reading reading = reading_from(keywords);
  Numbering senders;
  for (const std::string& id : ids) senders.number(id);
  return without_gil([&] { return *host::read_poses(source, senders, reading); });
}

/// Returns (t, T) with a row for each of the objects, which is NaN for one that has no target. With no
/// objects, it has the table's own rows. T is None if no target has one.
nb::tuple read_targets(nb::handle given, const std::vector<std::string>& names,
                       const std::optional<std::vector<std::string>>& objects, const nb::dict& keywords) {
  host::Reading reading = reading_from(keywords);
  std::vector<Estimate> targets;
  if (objects) {
    const TargetTable table = host::read_targets(source_of(given), {.names = names, .reading = &reading});
    for (const std::string& object : *objects)
      targets.push_back(table.find(object) != nullptr ? *table.find(object) : Estimate());
  } else {
    for (auto& row :
         host::TargetRows(source_of(given), {.names = names, .needs_ids = false, .reading = &reading}).rows)
      targets.push_back(std::move(row.estimate));
  }
  std::size_t dim = std::max<std::size_t>(names.size(), 1);
  for (const Estimate& target : targets) dim = std::max(dim, target.mean.size());
  const bool has_cov =
      std::ranges::any_of(targets, [](const Estimate& target) { return !target.cov.empty(); });
  host::EstimateColumns all;
  for (const Estimate& target : targets) {
    target.mean.size() == dim ? all.append(host::view_of(target))
                              : all.mean.resize(all.mean.size() + dim, NAN);
    all.cov.resize(all.mean.size() * dim);
  }
  return nb::make_tuple(to_numpy(std::move(all.mean), {targets.size(), dim}),
                        has_cov ? to_numpy(std::move(all.cov), {targets.size(), dim, dim}) : nb::none());
}

/// Returns the targets as a table by the objects' numbers if they move, and otherwise None.
std::optional<PoseTable> read_truth(nb::handle given, const Operation& settings, std::size_t dim,
                                    const std::vector<std::string>& objects, const nb::dict& keywords) {
  host::Reading reading = reading_from(keywords);
  const StateSpace own(settings.names, settings.sensors);
  const StateSpace space(own.common(), {.angles = own.angles()});
  host::TargetRows moving;
  host::read_targets(source_of(given),
                     {.names = space.common(), .angles = space.angles(), .reading = &reading}, {}, &moving);
  if (moving.rows.empty()) return {};
  Numbering numbers;
  for (const std::string& object : objects) numbers.number(object);
  const int common_dim = space.common_dim(settings.sensors.kept_dim(static_cast<int>(dim)));
  return *host::Truth(std::move(moving), space.common(), common_dim, space.angles(),
                      reading.options().max_gap)
              .table(space, numbers);
}

/// Returns the positions of [N, 3] fixes, and their [N, 3, 3] covariances in the origin's axes.
nb::tuple east_north_up(const HostArray<double>& fixes, const HostArray<double>& cov,
                        const std::vector<double>& origin) {
  const host::LocalFrame frame(origin);
  std::vector<double> positions;
  std::vector<double> turned(span_of(cov).begin(), span_of(cov).end());
  for (std::size_t row = 0; row < fixes.shape(0); ++row) {
    const auto own = span_of(fixes).subspan(3 * row, 3);
    const host::LocalFrame::Place place = frame.place_of({own[0], own[1], own[2]});
    positions.insert(positions.end(), place.position.begin(), place.position.end());
    host::turn_covariance(place, {0, 1, 2}, std::span(turned).subspan(9 * row, 9));
  }
  return nb::make_tuple(to_numpy(std::move(positions), {fixes.shape(0), 3}),
                        to_numpy(std::move(turned), {fixes.shape(0), 3, 3}));
}

/// Each row is a position and a quaternion and, if the covariances are 12 × 12, a twist.
nb::tuple ros_estimates(const HostArray<double>& values, const HostArray<double>& cov,
                        bool zero_is_unmeasured, bool keeps_orientation) {
  const std::size_t dim = cov.shape(1);
  host::EstimateColumns all;
  for (std::size_t row = 0; row < cov.shape(0); ++row) {
    const auto own = span_of(values).subspan(row * (dim + 1), dim + 1);
    Estimate state =
        host::EstimateView{own.subspan(1), span_of(cov).subspan(row * dim * dim, dim * dim)}.copy();
    std::ranges::copy(own.first(3), state.mean.begin());
    std::ranges::copy(Rotation::of_quaternion(own.subspan<3, 4>()).as(Rotation::Form::angles),
                      state.mean.begin() + 3);
    if (zero_is_unmeasured) host::take_zeros_as_unmeasured(state.cov, state.mean.size());
    if (dim == host::kRosAxes.size()) host::turn_twist_into_rates(state, keeps_orientation);
    all.append(host::view_of(state));
  }
  return nb::make_tuple(to_numpy(std::move(all.mean), {cov.shape(0), dim}),
                        to_numpy(std::move(all.cov), {cov.shape(0), dim, dim}));
}

}  // namespace

nb::list rejects_of(host::MessageTable& messages, const std::vector<host::Source>& sources) {
  nb::list listed;
  for (const host::Reject& reject : messages.take_rejects()) {
    listed.append(nb::make_tuple(sources[reject.file].name, reject.line, decoded(reject.sender),
                                 decoded(reject.object), decoded(reject.counter),
                                 static_cast<int>(reject.reason), decoded(reject.cause)));
  }
  return listed;
}

nb::object origin_of(const host::Reading& reading) {
  if (reading.frame() == nullptr) return nb::none();
  const auto [latitude, longitude, altitude] = reading.frame()->origin();
  return nb::make_tuple(latitude, longitude, altitude);
}

nb::dict positions_of(const host::MessageTable& messages, std::span<const Index> rows) {
  const auto column = [&](std::size_t host::MessageTable::Origin::* line) {
    std::vector<std::int64_t> positions(rows.size());
    std::ranges::transform(rows, positions.begin(),
                           [&](Index row) { return messages.origins()[row].*line - 1; });
    return to_numpy(std::move(positions));
  };
  return dict_of("position"_a = column(&host::MessageTable::Origin::line),
                 "first_position"_a = column(&host::MessageTable::Origin::first_line));
}

nb::object ids_of(host::Label label, const host::MessageTable& messages, std::span<const Index> rows,
                  const std::string& scene) {
  using host::Label;
  if (label == Label::receiver) label = Label::sender;
  const std::vector<std::string>& header = messages.header();
  const auto column =
      std::ranges::find(header, label == Label::scene ? host::column_name(scene) : name_of(label));
  if (column != header.end() && !column->empty()) return nb::int_(column - header.begin());
  const MessageBatch& batch = messages.batch();
  if (label == Label::sender) return renumbered(batch.senders, batch.sender, rows);
  if (label == Label::object) return renumbered(batch.objects, batch.object, rows);
  if (label == Label::scene) return renumbered(batch.scenes, batch.scene, rows);
  return to_numpy(host::picked(label == Label::epoch ? batch.epoch : batch.counter, 1, rows));
}

void bind_tables(nb::module_& module) {
  const nb::exception<host::InputError> registered(module, "InputError", PyExc_ValueError);
  module.def("read_messages", &read_messages);
  module.def("ros_estimates", &ros_estimates);
  module.def("needs_apostrophe", [](const std::string& id) { return host::needs_apostrophe(id); });
  module.attr("ROS_AXES") = std::vector<std::string>(host::kRosAxes.begin(), host::kRosAxes.end());
  module.def("check_seconds", [](const std::string& source, double time) {
    if (host::looks_finer_than_seconds(time)) host::refuse_time({source, 0}, time);
  });
  module.def("longest_usual_gap",
             [](const HostArray<double>& times) { return longest_usual_gap(span_of(times)); });
  module.def("rates", [](const std::vector<std::string>& names) {
    nb::list pairs;
    for (const auto [rate, of] : StateSpace(names, {}).rates()) pairs.append(nb::make_tuple(rate, of));
    return pairs;
  });
  module.def("read_senders", &read_senders);
  module.def("read_poses", &read_poses);
  module.def("read_targets", &read_targets);
  module.def("read_truth", &read_truth);
  module.def("east_north_up", &east_north_up);
  module.def("estimate_columns",
             [](const std::string& prefix, int dim, const std::vector<std::string>& names) {
               return host::estimate_columns(prefix, dim, names);
             });
}

}  // namespace fusegrad::python
