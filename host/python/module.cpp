#include "host/python/binding.hpp"

NB_MODULE(_core, module) {
  using namespace fusegrad::python;
  nb::set_leak_warnings(false);  // A daemon thread may well hold a node at exit.
  module.attr("VERSION") = FUSEGRAD_VERSION;
  watch_for_exit();
  bind_costs(module);
  bind_context(module);
  bind_plan(module);
  bind_array_loops(module);
  bind_fleets(module);
  bind_runtime(module);
  bind_small_cost(module);
  bind_sources(module);
  bind_tables(module);
  bind_keywords(module);
  bind_jobs(module);
  bind_tracker(module);
  bind_shares(module);
  bind_communicators(module);
  bind_node(module);
  bind_client(module);
}
