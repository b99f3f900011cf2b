/// Calibration, association and scores, each of which is many calls to the engine.
#include <optional>

#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/tuple.h>

#include "fusegrad/associate.hpp"
#include "fusegrad/calibrate.hpp"
#include "host/association/scores.hpp"
#include "host/python/held_arrays.hpp"

namespace fusegrad::python {
namespace {

/// A tuple for each sender, in the order of the members of `SenderFit`.
nb::list rows_of(const std::vector<SenderFit>& fits) {
  nb::list rows;
  for (const auto& [count, nis, correlation, outliers, restarts] : fits)
    rows.append(nb::make_tuple(count, nis, correlation, outliers, restarts));
  return rows;
}

nb::list fits_of_arrays(const Runtime& runtime, const Routes& routes, Operation track,
                        const nb::dict& inputs) {
  track.name = "track";
  return rows_of(on_arrays(runtime, routes, inputs, [&](const ArrayViews& arrays) {
    return sender_fits(arrays, runtime.apply(track, arrays, {"innovation", "doubt"}));
  }));
}

Numpy<double> process_noise_of(const Runtime& runtime, const Routes& routes, const Operation& track,
                               const nb::dict& inputs) {
  return to_numpy(on_arrays(runtime, routes, inputs, [&](const ArrayViews& arrays) {
    return learn_process_noise(runtime, track, arrays);
  }));
}

nb::dict calibrate_arrays(const Runtime& runtime, const Routes& routes, const Operation& settings,
                          const nb::dict& inputs, std::vector<std::string> learn, std::optional<Index> anchor,
                          const nb::callable& progress,
                          const std::optional<std::shared_ptr<PoseTable>>& truth) {
  const auto report = [&](const CalibrationProgress& now) {
    call_with_gil([&] { progress(now.round, now.evaluations, now.rows, now.cost); });
  };
  const CalibrationOptions options{
      .learn = std::move(learn), .anchor = anchor, .progress = report, .truth = truth.value_or(nullptr)};
  Calibration found = on_arrays(runtime, routes, inputs, [&](const ArrayViews& arrays) {
    return calibrate(runtime, settings, arrays, options);
  });
  nb::dict tables;
  for (auto& [name, table] : found.inputs) {
    tables[name.c_str()] = nb::make_tuple(to_numpy(std::move(table.values), table.shape),
                                          to_numpy(std::move(table.errors), table.shape));
  }
  return dict_of("inputs"_a = tables, "status"_a = to_numpy(std::move(found.status)),
                 "converged"_a = found.converged, "learnt"_a = found.learnt, "fits"_a = rows_of(found.fits),
                 "cost"_a = found.cost, "cost_before"_a = found.cost_before,
                 "residual"_a = to_numpy(std::move(found.residual)),
                 "residual_before"_a = to_numpy(std::move(found.residual_before)));
}

template <Association (&Find)(const Runtime&, const Operation&, const ArrayViews&, double)>
nb::tuple groups_by(const Runtime& runtime, const Routes& routes, const Operation& settings,
                    const nb::dict& inputs, double gate) {
  Association found = on_arrays(runtime, routes, inputs, [&](const ArrayViews& arrays) {
    return Find(runtime, settings, arrays, gate);
  });
  return nb::make_tuple(to_numpy(std::move(found.group)), to_numpy(std::move(found.status)),
                        to_numpy(std::move(found.time)));
}

Numpy<Index> assign_rows(const HostArray<double>& cost, double unmatched_cost) {
  return to_numpy(
      without_gil([&] { return assign(span_of(cost), cost.shape(0), cost.shape(1), unmatched_cost); }));
}

/// The scores are each sender's, and then that of all.
nb::tuple score_arrays(const Runtime& runtime, const Routes& routes, const Operation& settings,
                       const nb::dict& inputs, const HostArray<double>& truth, const HostArray<Index>& scenes,
                       std::optional<double> cutoff,
                       const std::optional<std::pair<std::vector<Index>, std::vector<Index>>>& objects) {
  std::optional<host::Identities> ids;
  if (objects) ids = {objects->first, objects->second};
  host::Scores scores = on_arrays(runtime, routes, inputs, [&](const ArrayViews& arrays) {
    host::CommonEstimates estimates(runtime, settings, arrays, false);
    const std::span<const double> values = span_of(truth);
    return cutoff ? host::score_sets(runtime, std::move(estimates), {values.begin(), values.end()},
                                     span_of(scenes), *cutoff, ids)
                  : host::score(runtime, estimates, values);
  });
  scores.of_senders.push_back(scores.of_all);
  nb::list rows;
  for (const host::Score& own : scores.of_senders)
    rows.append(nb::make_tuple(own.count, own.rmse, own.nees, own.nees_low, own.nees_high, own.gospa,
                               own.missed, own.spurious, own.switches, own.mota, own.idf1));
  return nb::make_tuple(rows, to_numpy(std::move(scores.status)));
}

}  // namespace

void bind_fleets(nb::module_& module) {
  module.def("calibrate", &calibrate_arrays);
  module.def("sender_fits", &fits_of_arrays);
  module.def("learn_process_noise", &process_noise_of);
  module.def("associate", &groups_by<associate>);
  module.def("match", &groups_by<match>);
  module.def("assign", &assign_rows);
  module.def("score", &score_arrays);
}

}  // namespace fusegrad::python
