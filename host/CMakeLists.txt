find_package(Threads REQUIRED)

# The library: the engine and the loss node, with no file or command-line libraries.
add_library(fusegrad STATIC)
fusegrad_add_together(fusegrad neighbor -O2
  neighbor/client.cpp neighbor/registry.cpp)
fusegrad_add_together(fusegrad node -O2
  arrays/message_batch.cpp arrays/numbering.cpp
  node/answer.cpp node/batches.cpp node/inbox.cpp node/gradient_checker.cpp node/group_memory.cpp
  node/group_replies.cpp node/in_process_network.cpp node/loss_node.cpp node/neighbors.cpp node/outcome.cpp
  node/channel_tracker.cpp node/scene_index.cpp node/shards.cpp node/state_file.cpp node/time_clusters.cpp)
fusegrad_add_together(fusegrad pipeline -O2
  arrays/screen.cpp
  pipeline/admission.cpp pipeline/cost_calls.cpp pipeline/engine_inputs.cpp pipeline/groups.cpp pipeline/matching.cpp
  pipeline/model_names.cpp pipeline/partition.cpp pipeline/pipeline.cpp pipeline/preprocessor.cpp
  pipeline/target_table.cpp)
fusegrad_add_together(fusegrad calibration -O2
  calibration/best_fit.cpp calibration/curvature.cpp calibration/likelihood.cpp calibration/moving_rows.cpp
  calibration/sample.cpp calibration/scatter.cpp calibration/search.cpp calibration/sparsity.cpp
  calibration/stillness.cpp calibration/unknowns.cpp)
fusegrad_add_together(fusegrad calibrator -O2
  calibration/calibrate.cpp calibration/delays.cpp calibration/doubts.cpp calibration/drifts.cpp calibration/learning.cpp
  calibration/measured_delays.cpp calibration/process_noise.cpp calibration/rounds.cpp calibration/sender_fits.cpp calibration/sightings.cpp
  calibration/slow_errors.cpp calibration/starts.cpp)
fusegrad_add_together(fusegrad aim -O2 calibration/aim.cpp)
fusegrad_add_together(fusegrad association -O2
  association/assignment.cpp association/associate.cpp association/common_estimates.cpp association/distances.cpp
  association/identities.cpp association/matcher.cpp association/neighbourhoods.cpp association/scores.cpp arrays/chi_squared.cpp)
fusegrad_add_together(fusegrad tracker -O2
  storage/archive.cpp storage/output_file.cpp tracker/by_distance.cpp tracker/by_id.cpp tracker/find_tracks.cpp tracker/handovers.cpp tracker/live_tracks.cpp
  tracker/nearby_tracks.cpp tracker/noise_without_ids.cpp tracker/saved_settings.cpp tracker/track_table.cpp tracker/tracker.cpp tracker/tracker_file.cpp)
add_library(fusegrad::fusegrad ALIAS fusegrad)
fusegrad_sees(fusegrad host)
target_include_directories(fusegrad PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(fusegrad PUBLIC cxx_std_20)
target_link_libraries(fusegrad PUBLIC fusegrad_engine Threads::Threads
                      PRIVATE $<BUILD_INTERFACE:Boost::headers> $<BUILD_INTERFACE:Eigen3::Eigen>)
target_include_directories(fusegrad SYSTEM PRIVATE ${FUSEGRAD_LBFGSPP_DIR})

add_library(fusegrad_benchmark STATIC EXCLUDE_FROM_ALL)
fusegrad_add_together(fusegrad_benchmark benchmark -O1 benchmark/jobs.cpp benchmark/workload.cpp)
fusegrad_sees(fusegrad_benchmark host)
target_link_libraries(fusegrad_benchmark PUBLIC fusegrad)

if(FUSEGRAD_CLI)
  foreach(part IN ITEMS wire io options shares mqtt service cli)
    add_subdirectory(${part})
  endforeach()
endif()

if(NOT SKBUILD)
  include(${PROJECT_SOURCE_DIR}/cmake/install.cmake)
endif()
