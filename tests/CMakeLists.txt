include(GoogleTest)

set(FUSEGRAD_SHARED_DIR ${PROJECT_SOURCE_DIR}/../shared CACHE PATH "Shared cases and data; optional")

# A test that runs this long has hung. Sanitizers make a test about four times as slow.
set(hang_seconds 300)
if(FUSEGRAD_SANITIZE)
  set(hang_seconds 1200)
endif()

function(add_test_program name)
  add_executable(${name} ${ARGN})
  fusegrad_sees(${name} tests)
  target_link_libraries(${name} PRIVATE fusegrad GTest::gmock GTest::gtest_main)
  target_compile_options(${name} PRIVATE -O1)  # Quicker to build; the work is in the library.
  gtest_discover_tests(${name} NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT ${hang_seconds})
endfunction()

add_library(test_examples STATIC support/examples.cpp support/gaussians.cpp)
fusegrad_sees(test_examples tests engine kernels)
target_link_libraries(test_examples PUBLIC fusegrad Eigen3::Eigen PRIVATE Boost::headers)
target_compile_options(test_examples PRIVATE -O1)

add_library(each_backend STATIC support/each_backend.cpp)
fusegrad_sees(each_backend tests)
target_link_libraries(each_backend PUBLIC fusegrad GTest::gmock ${CMAKE_DL_LIBS})
target_compile_options(each_backend PRIVATE -O0)

# Objects, since the emulator links them again with each sanitizer. They are unoptimised, since the work is in the
# library. Files that use one name for two things, such as kCondition, must be in different units.
add_library(engine_test_objects OBJECT)
fusegrad_add_together(engine_test_objects calls -O0
  engine/chunks_test.cpp engine/compiler_test.cpp engine/context_test.cpp engine/device_arrays_test.cpp
  engine/expressions_test.cpp engine/newest_test.cpp engine/runtime_test.cpp engine/variables_test.cpp)
fusegrad_add_together(engine_test_objects operations -O0
  engine/costs_test.cpp engine/declarations_test.cpp engine/extremes_test.cpp engine/large_test.cpp
  engine/operations_test.cpp engine/same_bits_test.cpp engine/screening_test.cpp engine/sensors_test.cpp
  engine/cost_accuracy_test.cpp)
fusegrad_add_together(engine_test_objects groups -O0
  engine/gate_test.cpp engine/robust_test.cpp engine/rotations_test.cpp engine/warp_trip_test.cpp
  engine/gpu_batches_test.cpp engine/gpu_frames_test.cpp engine/gpu_pairs_test.cpp
  engine/group_options_test.cpp engine/execution_policies_test.cpp engine/rule_accuracy_test.cpp
  engine/rules_test.cpp engine/through_test.cpp engine/ties_test.cpp engine/tracks_test.cpp engine/weights_test.cpp)
fusegrad_sees(engine_test_objects tests engine kernels)
target_link_libraries(engine_test_objects PUBLIC each_backend test_examples GTest::gtest_main)
add_test_program(engine_tests)
fusegrad_add_together(engine_tests api -O0
  api/associate_test.cpp api/calibrate_test.cpp api/fit_test.cpp api/plan_test.cpp api/poses_test.cpp
  api/resample_test.cpp)
fusegrad_add_together(engine_tests typed -O0 api/eigen_test.cpp api/typed_test.cpp api/strides_test.cpp
  api/pieces_test.cpp api/scatter_test.cpp)
fusegrad_sees(engine_tests engine host kernels)
target_link_libraries(engine_tests PRIVATE engine_test_objects fusegrad_benchmark)

# By themselves, since they count allocations
add_test_program(steady_tests support/allocations.cpp api/tracker_test.cpp)
fusegrad_add_together(steady_tests kept -O0 api/kept_plan_test.cpp)
fusegrad_sees(steady_tests host)
target_link_libraries(steady_tests PRIVATE fusegrad_benchmark)

add_executable(test_through api/through_program.cpp)
target_link_libraries(test_through PRIVATE fusegrad)
target_compile_options(test_through PRIVATE -O0)

add_test_program(node_tests)
fusegrad_add_together(node_tests node -O0
  node/batches_test.cpp node/channels_test.cpp node/client_test.cpp node/gradient_checker_test.cpp node/groups_test.cpp
  node/keep_all_test.cpp node/keeping_test.cpp node/limits_test.cpp node/moving_test.cpp node/network_test.cpp
  node/replay_test.cpp node/run_test.cpp node/tracks_test.cpp)
target_link_libraries(node_tests PRIVATE nlohmann_json::nlohmann_json)
target_compile_definitions(node_tests PRIVATE FUSEGRAD_SHARED_DIR="${FUSEGRAD_SHARED_DIR}")

add_custom_target(sanitized_emulators)  # For `make test-emulator`
set_target_properties(sanitized_emulators PROPERTIES EXCLUDE_FROM_ALL ON)
if(FUSEGRAD_HAS_CUDA)
  add_subdirectory(emulator)
else()
  add_test(NAME emulator COMMAND echo "Skipped: needs the CUDA toolkit")
  set_tests_properties(emulator PROPERTIES LABELS sanitized_emulator SKIP_REGULAR_EXPRESSION Skipped)
endif()

if(FUSEGRAD_CLI)
  foreach(part IN ITEMS fuzz shares wire)
    add_subdirectory(${part})
  endforeach()
  foreach(name IN ITEMS neighbor relay)
    add_executable(test_${name} service/${name}.cpp)
    target_link_libraries(test_${name} PRIVATE fusegrad::mqtt)
    target_compile_options(test_${name} PRIVATE -O0)
  endforeach()
endif()
