/// The live tracker, and the tracks of messages that have no ids.
#include "fusegrad/tracker.hpp"

#include <charconv>

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/unique_ptr.h>

#include "fusegrad/fit.hpp"
#include "host/arrays/array_rows.hpp"
#include "host/node/channel_tracker.hpp"
#include "host/options/setup.hpp"
#include "host/python/held_arrays.hpp"
#include "host/python/tables.hpp"
#include "host/storage/archive.hpp"

namespace fusegrad::python {
namespace {

/// Messages on their way to a tracker.
struct TrackerMessages {
  [[nodiscard]] const MessageBatch& batch() const { return table ? table->batch() : own; }

  MessageBatch own;
  std::unique_ptr<host::Reading> reading;
  std::unique_ptr<host::MessageTable> table;
};

std::string text_of(nb::handle id) {
  const auto bytes = nb::steal<nb::bytes>(PyUnicode_AsEncodedString(id.ptr(), "utf-8", "surrogateescape"));
  if (!bytes.is_valid()) throw nb::python_error();
  return {bytes.c_str(), bytes.size()};
}

/// The ids are whole numbers in an array, or texts in a list. One serves all rows.
std::vector<Index> numbered(nb::handle ids, std::size_t count, Numbering& numbering) {
  std::vector<Index> numbers;
  if (nb::isinstance<nb::list>(ids)) {
    for (const nb::handle id : ids) numbers.push_back(numbering.number(text_of(id)));
  } else {
    const auto array = nb::cast<HostArray<std::int64_t>>(ids);
    for (const std::int64_t id : span_of(array)) numbers.push_back(numbering.number(std::to_string(id)));
  }
  numbers.resize(count, numbers.empty() ? 0 : numbers.front());
  return numbers;
}

Ragged rows_of(const HostArray<double>& values, std::size_t count) {
  return {{values.data(), values.data() + values.size()}, count, count > 0 ? values.size() / count : 0};
}

/// The package has checked the shapes.
std::unique_ptr<TrackerMessages> of_arrays(const HostArray<double>& mean, const HostArray<double>& cov,
                                           const HostArray<double>& time, nb::handle objects,
                                           nb::handle senders, const HostArray<double>& pose,
                                           const HostArray<double>& pose_cov) {
  auto messages = std::make_unique<TrackerMessages>();
  MessageBatch& batch = messages->own;
  const std::size_t count = time.size();
  batch.object = numbered(objects, count, batch.objects);
  batch.sender = numbered(senders, count, batch.senders);
  batch.counter = batch.epoch = std::vector<std::uint64_t>(count);
  batch.time.assign(time.data(), time.data() + count);
  batch.mean = rows_of(mean, count);
  batch.cov = rows_of(cov, count);
  batch.pose = rows_of(pose, count);
  batch.pose_cov = rows_of(pose_cov, count);
  return messages;
}

/// Returns a table's messages, and what the reading found.
nb::tuple of_table(nb::handle given, const nb::dict& keywords, bool has_ids, bool has_transforms,
                   const Runtime& runtime) {
  host::Options options = options_of("associate", keywords);
  host::resolve(options);
  const host::Source source = source_of(given);
  auto messages = std::make_unique<TrackerMessages>();
  host::Reading& reading = *(messages->reading = std::make_unique<host::Reading>(host::reading_of(options)));
  if (has_transforms) reading.frames().expect_transforms();
  host::ReadOptions read{
      .keep = Keep::all, .names = options.steps.names, .needs_ids = has_ids, .reading = &reading};
  read.time_needed_by = "a tracker";
  read.keeps_malformed = true;
  messages->table =
      without_gil([&] { return std::make_unique<host::MessageTable>(std::vector{source}, read, runtime); });
  host::MessageTable& table = *messages->table;
  const nb::dict found = dict_of("names"_a = table.names(), "dim"_a = table.first_dim(),
                                 "rejects"_a = rejects_of(table, {source}), "warnings"_a = reading.warnings(),
                                 "origin"_a = origin_of(reading));
  return nb::make_tuple(std::move(messages), found);
}

/// A message that has no track gets −1.
nb::object numbers_of(const std::vector<Id>& ids) {
  std::vector<std::int64_t> numbers(ids.size(), -1);
  for (std::size_t row = 0; const Id& id : ids)
    std::from_chars(id.data(), id.data() + id.size(), numbers[row++]);
  return to_numpy(std::move(numbers));
}

nb::dict fields_of(TrackStates& states, bool has_numbers) {
  const std::size_t count = states.status.size();
  nb::list texts;
  for (const Id& id : std::span(states.object).first(has_numbers ? 0 : count)) texts.append(decoded(id));
  return dict_of("object"_a = has_numbers ? numbers_of(states.object) : texts,
                 "status"_a = to_numpy(std::move(states.status)),
                 "mean"_a = to_numpy(std::move(states.mean), {count, states.dim}),
                 "cov"_a = to_numpy(std::move(states.cov), {count, states.dim, states.dim}));
}

/// The package's lock keeps other threads out.
nb::dict add(Tracker& tracker, const TrackerMessages& messages, bool drops_repeats, bool has_numbers) {
  TrackUpdates found = without_gil(
      [&] { return tracker.add(messages.batch(), {}, drops_repeats ? Repeats::superseded : Repeats::used); });
  const std::size_t count = found.status.size();
  const std::size_t d = found.message_dim;
  nb::dict fields = fields_of(found, has_numbers);
  fields["time"] = to_numpy(std::move(found.time));
  fields["cost"] = to_numpy(std::move(found.cost));
  fields["grad_mean"] = to_numpy(std::move(found.grad_mean), {count, d});
  fields["grad_cov"] = to_numpy(std::move(found.grad_cov), {count, d, d});
  fields["grad_time"] = to_numpy(std::move(found.grad_time));
  return fields;
}

/// Returns a tracker, and the origin if a table of senders or poses has set one.
nb::tuple make_tracker(const nb::dict& keywords, const nb::dict& senders,
                       const std::optional<std::shared_ptr<PoseTable>>& poses, std::vector<Id> pose_senders,
                       const nb::dict& inputs, int dim, const Runtime& runtime) {
  host::Options options = options_of("tracker", keywords);
  options.steps.senders = calibrations_of(senders);
  options.steps.poses = poses.value_or(nullptr);
  if (options.steps.poses && pose_senders.empty()) {
    const std::vector<Index> listed = options.steps.poses->given().sender;
    for (Index sender = 0; !listed.empty() && sender <= listed.back(); ++sender)
      pose_senders.push_back(std::to_string(sender));
  }
  options.steps.pose_senders = std::move(pose_senders);
  const host::Setup setup(options);
  TrackerOptions chosen = host::tracker_options(setup.live_job(dim));
  chosen.steps.ticks_in_a_second = 1;  // The readers convert a table's times, and arrays are in seconds.

  HeldArrays arrays(false);
  arrays.add<false>(inputs);
  const auto values_of = [&](const char* name) {
    const auto values = host::values_of<double>(arrays.views, name);
    return std::vector(values.begin(), values.end());
  };
  chosen.prior = {values_of("prior_mean"), values_of("prior_cov")};
  if (arrays.views.contains("prior_time")) chosen.prior_time = values_of("prior_time").at(0);
  chosen.matrix = values_of("matrix");
  return nb::make_tuple(Tracker(std::move(chosen), runtime), origin_of(setup.reading()));
}

nb::tuple tracks_of_arrays(const Runtime& runtime, const Routes& routes, Operation track,
                           const nb::dict& inputs, double gate, int confirm, int max_tracks, bool may_learn) {
  track.name = "track";
  const Tracking tracking{.confirm = confirm, .max_tracks = max_tracks};
  std::vector<double> learnt;
  FoundTracks found = on_arrays(runtime, routes, inputs, [&](ArrayViews arrays) {
    if (may_learn && !arrays.contains("process_noise")) {
      learnt = learn_process_noise(runtime, track, arrays, gate, tracking);
      arrays["process_noise"] = learnt;
    }
    return find_tracks(runtime, track, arrays, gate, tracking);
  });
  return nb::make_tuple(to_numpy(std::move(found.object)), to_numpy(std::move(found.segment)),
                        to_numpy(std::move(found.first)), to_numpy(std::move(found.status)),
                        to_numpy(std::move(learnt)));
}

void translate(const std::exception_ptr& thrown, void* input_error) {
  try {
    std::rethrow_exception(thrown);
  } catch (const host::UnusableFile& error) {
    PyErr_SetObject(static_cast<PyObject*>(input_error), decoded(error.what()).ptr());
  } catch (const std::system_error& error) {
    if (error.code().category() != std::generic_category()) throw;
    PyErr_SetObject(PyExc_OSError, nb::make_tuple(error.code().value(), decoded(error.what())).ptr());
  }
}

}  // namespace

void bind_tracker(nb::module_& module) {
  nb::register_exception_translator(translate, nb::getattr(module, "InputError").ptr());
  module.attr("USUAL_CONFIRM") = Tracking().confirm;
  module.attr("USUAL_MAX_TRACKS") = Tracking().max_tracks;
  module.def("find_tracks", &tracks_of_arrays);
  nb::class_<TrackerMessages>(module, "TrackerMessages")
      .def_static("of_arrays", &of_arrays)
      .def_static("of_table", &of_table);
  nb::class_<Tracker>(module, "Tracker")
      .def_static("make", &make_tracker)
      .def_static("load", &Tracker::load, WithoutGil())
      .def_static("from_bytes",
                  [](const nb::bytes& bytes, const Runtime& runtime) {
                    return Tracker::from_bytes({bytes.c_str(), bytes.size()}, runtime);
                  })
      .def("add", &add)
      .def("at",
           [](Tracker& tracker, double time, bool has_numbers) {
             TrackStates states = without_gil([&] { return tracker.at(time); });
             return fields_of(states, has_numbers);
           })
      .def("save", &Tracker::save, WithoutGil())
      .def("restore", &Tracker::restore, WithoutGil())
      .def("to_bytes",
           [](const Tracker& tracker) {
             const std::string bytes = tracker.to_bytes();
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def("stats",
           [](const Tracker& tracker) {
             const auto [messages, expired, over_limit, tracks] = tracker.stats();
             return dict_of("messages"_a = messages, "expired"_a = expired, "over_limit"_a = over_limit,
                            "tracks"_a = tracks);
           })
      .def_prop_ro("names", &Tracker::names)
      .def_prop_ro("message_names", [](const Tracker& tracker) { return tracker.options().steps.names; })
      .def_prop_ro("message_dim", &Tracker::message_dim)
      .def_prop_ro("associates", [](const Tracker& tracker) { return tracker.options().associate > 0; })
      .def_prop_ro("has_transforms",
                   [](const Tracker& tracker) {
                     const ChannelSteps& steps = tracker.options().steps;
                     const auto has_mount = [](const auto& sender) { return !sender.second.mount.empty(); };
                     return steps.poses || std::ranges::any_of(steps.senders, has_mount);
                   })
      .def_prop_rw(
          "notes", [](const Tracker& tracker) { return tracker.options().notes; }, &Tracker::set_notes);
}

}  // namespace fusegrad::python
