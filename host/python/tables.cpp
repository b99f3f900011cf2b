/// Files of messages, senders and poses, through the command line's readers.
#include <algorithm>

#include "host/arrays/screen.hpp"
#include "host/io/cells.hpp"
#include "host/io/input_error.hpp"
#include "host/io/message_table.hpp"
#include "host/io/ros_pose.hpp"
#include "host/io/sender_files.hpp"
#include "host/pipeline/model_names.hpp"
#include "host/python/binding.hpp"

namespace fusegrad::python {
namespace {

/// As Python decodes file names, since an id in a file need not be UTF-8.
nb::object decoded(const std::string& text) {
  return nb::bytes(text.data(), text.size()).attr("decode")("utf-8", "surrogateescape");
}

nb::list ids_of(const host::Numbering& numbering) {
  nb::list ids;
  for (Index number = 0; number < numbering.size(); ++number) ids.append(decoded(numbering[number]));
  return ids;
}

/// The rows of one dimension, as columns.
struct Columns {
  host::Numbering senders;
  host::Numbering objects;
  host::Numbering scenes;
  std::vector<Index> sender;
  std::vector<Index> object;
  std::vector<Index> scene;
  std::vector<std::uint64_t> counter;
  std::vector<std::uint64_t> epoch;
  std::vector<double> time;
  host::MessageColumns messages;

  void add(const host::MessageTable& table, const host::MessageTable::Row& row) {
    sender.push_back(senders.number(table.sender(row)));
    object.push_back(objects.number(table.object(row)));
    scene.push_back(scenes.number(table.scene(row)));
    counter.push_back(row.counter);
    epoch.push_back(row.epoch);
    time.push_back(row.time);
    messages.append(row.estimate(), {}, {.pose = row.pose()}, true);
  }
};

/// That of the first row that some rule could use, or else the first file's.
std::size_t first_sound_dim(const host::MessageTable& table, const Runtime& runtime) {
  const auto has_first_dim = [&](const auto& row) { return row.dim == 0 || row.dim == table.first_dim(); };
  if (std::ranges::all_of(table.rows(), has_first_dim)) return table.first_dim();
  for (const host::MessageTable::Row& row : table.rows()) {
    if (row.dim == 0) continue;
    host::EstimateColumns one;
    one.append(row.estimate());
    const Status fault = host::own_faults(runtime, Rule::information, one, row.dim).front();
    if (fault == Status::ok || fault == Status::not_positive_definite) return row.dim;
  }
  return table.first_dim();
}

nb::tuple read_messages(const std::vector<std::string>& paths, bool keep_all, std::size_t dim,
                        std::vector<std::string> names, const std::string& scene, const Runtime& runtime,
                        std::vector<std::string> renames, const std::vector<std::string>& axes,
                        bool zero_is_unmeasured) {
  host::Reading reading({std::move(renames), axes, zero_is_unmeasured});
  Columns columns;
  std::vector<host::Reject> rejects;
  {
    EngineCall call;
    host::MessageTable table(paths,
                             {.keep = keep_all ? host::Keep::all : host::Keep::newest,
                              .names = names,
                              .wants_time = true,
                              .scene = scene,
                              .reading = &reading},
                             runtime, [&](host::MessageTable& /*so_far*/) { call.check(); });
    if (dim == 0) dim = first_sound_dim(table, runtime);
    for (const host::MessageTable::Row& row : table.rows()) {
      if (row.dim == 0) continue;
      row.dim == dim ? columns.add(table, row) : table.set_aside(row, Status::dimension_mismatch);
    }
    rejects = table.take_rejects();
    names = table.names();
  }
  nb::list listed;
  for (const host::Reject& reject : rejects) {
    listed.append(nb::make_tuple(paths[reject.file], reject.line, decoded(reject.sender),
                                 decoded(reject.object), decoded(reject.counter),
                                 static_cast<int>(reject.reason), decoded(reject.cause)));
  }
  const std::size_t rows = columns.sender.size();
  nb::dict fields;
  const host::Steps none;
  Results poses = columns.messages.call({}, &none, Precision::f64).own;
  if (auto pose = host::take<double>(poses, "pose"); !pose.empty()) {
    const std::size_t size = pose.size() / rows;
    fields["pose"] = to_numpy(std::move(pose), {rows, size});
    if (auto cov = host::take<double>(poses, "pose_cov"); !cov.empty())
      fields["pose_cov"] = to_numpy(std::move(cov), {rows, size, size});
  }
  host::EstimateColumns estimates = std::move(columns.messages).estimates();
  fields["mean"] = to_numpy(std::move(estimates.mean), {rows, dim});
  fields["cov"] = to_numpy(std::move(estimates.cov), {rows, dim, dim});
  fields["sender"] = to_numpy(std::move(columns.sender));
  fields["object"] = to_numpy(std::move(columns.object));
  fields["counter"] = to_numpy(std::move(columns.counter));
  fields["epoch"] = to_numpy(std::move(columns.epoch));
  fields["time"] = to_numpy(std::move(columns.time));
  fields["sender_ids"] = ids_of(columns.senders);
  fields["object_ids"] = ids_of(columns.objects);
  if (!names.empty()) fields["names"] = names;
  if (!scene.empty()) {
    fields["scene"] = to_numpy(std::move(columns.scene));
    fields["scene_ids"] = ids_of(columns.scenes);
  }
  return nb::make_tuple(fields, listed, reading.warnings(false));
}

/// The inputs that the file gives, with a row for each of `ids`.
nb::dict read_senders(const std::string& path, const std::vector<std::string>& ids, int dim,
                      const std::vector<std::string>& kept, const std::vector<std::string>& dropped,
                      const Motion& motion) {
  host::Steps steps;
  steps.dim = dim;
  steps.names = kept;
  steps.motion = motion;
  for (const std::string& id : ids) steps.number(id);
  host::SenderFile(path, host::names_in(motion)).apply_to(steps, kept, dropped);
  for (const std::string& id : ids) steps.number(id);
  const host::SenderColumns& columns = steps.calibration;
  nb::dict inputs;
  const auto rows_of = [&](const std::vector<double>& values, std::size_t width) {
    return std::vector(values.begin(), values.begin() + static_cast<std::ptrdiff_t>(ids.size() * width));
  };
  inputs["bias"] = to_numpy(rows_of(columns.bias, dim), {ids.size(), columns.dim});
  inputs["scale"] = to_numpy(rows_of(columns.scale, dim), {ids.size(), columns.dim});
  inputs["delay"] = to_numpy(rows_of(columns.delay, 1));
  if (const std::size_t size = columns.mount_size; size > 0)
    inputs["mount"] = to_numpy(rows_of(columns.mount, size), {ids.size(), size});
  if (!steps.process_noise.empty()) inputs["process_noise"] = to_numpy(steps.process_noise);
  if (!columns.correct.empty())
    inputs["correct"] = std::vector(columns.correct.begin(), columns.correct.begin() + std::ssize(ids));
  nb::dict parameters;
  const std::size_t count = steps.parameters.size();
  for (std::size_t column = 0; const auto& [name, ignored] : steps.parameters) {
    std::vector<double> values(ids.size());
    for (std::size_t sender = 0; sender < ids.size(); ++sender)
      values[sender] = columns.parameters[sender * count + column];
    parameters[name.c_str()] = to_numpy(std::move(values));
    ++column;
  }
  for (std::size_t at = 0; const std::string& name : steps.motion.parameters)
    parameters[name.c_str()] = steps.motion_parameters[at++];
  if (nb::len(parameters) > 0) inputs["params"] = parameters;
  return inputs;
}

PoseTable read_poses(const std::string& path, const std::vector<std::string>& ids) {
  host::Numbering senders;
  for (const std::string& id : ids) senders.number(id);
  return *host::read_poses(path, senders);
}

/// Each row is a position and a quaternion and, if the covariances are 12 × 12, a twist.
nb::tuple ros_estimates(const HostArray<double>& values, const HostArray<double>& cov,
                        bool zero_is_unmeasured) {
  const std::size_t dim = cov.shape(1);
  host::EstimateColumns all;
  for (std::size_t row = 0; row < cov.shape(0); ++row) {
    const auto own = span_of(values).subspan(row * (dim + 1), dim + 1);
    Estimate state =
        host::EstimateView{own.subspan(1), span_of(cov).subspan(row * dim * dim, dim * dim)}.copy();
    std::ranges::copy(own.first(3), state.mean.begin());
    std::ranges::copy(roll_pitch_yaw(own.subspan<3, 4>()), state.mean.begin() + 3);
    if (zero_is_unmeasured) host::take_zeros_as_unmeasured(state);
    if (dim == host::kRosAxes.size()) host::turn_twist_into_rates(state);
    all.append(host::view_of(state));
  }
  return nb::make_tuple(to_numpy(std::move(all.mean), {cov.shape(0), dim}),
                        to_numpy(std::move(all.cov), {cov.shape(0), dim, dim}));
}

}  // namespace

void bind_tables(nb::module_& module) {
  const nb::exception<host::InputError> registered(module, "InputError", PyExc_ValueError);
  module.def("read_messages", &read_messages);
  module.def("ros_estimates", &ros_estimates);
  module.def("needs_apostrophe", [](const std::string& id) { return host::needs_apostrophe(id); });
  module.attr("ROS_AXES") = std::vector<std::string>(host::kRosAxes.begin(), host::kRosAxes.end());
  module.def("read_senders", &read_senders);
  module.def("read_poses", &read_poses, WithoutGil());
}

}  // namespace fusegrad::python
