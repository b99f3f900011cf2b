add_compile_options(-O1)  # Quicker to build; the work is in the library.

foreach(example IN ITEMS fuse_arrays loss_node mrclam programmable)
  add_executable(example_${example} ${example}.cpp)
  target_link_libraries(example_${example} PRIVATE fusegrad::fusegrad)
endforeach()

if(TARGET fusegrad::mqtt)
  add_executable(example_robot service/robot.cpp)
  target_link_libraries(example_robot PRIVATE fusegrad::mqtt)
endif()

function(expect_output example pattern)
  add_test(NAME example.${example} COMMAND example_${example})
  set_tests_properties(example.${example} PROPERTIES PASS_REGULAR_EXPRESSION ${pattern} TIMEOUT 60)
endfunction()

expect_output(fuse_arrays "fused 1.2 2.2, gradient 0.25 0.25")
expect_output(loss_node "map: 0.5 -1.*height: 0 2")
expect_output(programmable "chained 1 on host, checked 1\n")

find_package(Ceres QUIET)
if(Ceres_FOUND)
  add_executable(example_fit_with_ceres fit_with_ceres.cpp)
  target_link_libraries(example_fit_with_ceres PRIVATE fusegrad::fusegrad Ceres::ceres)
  expect_output(fit_with_ceres "process noise 0.2, variance 3.0")
else()
  add_test(NAME example.fit_with_ceres COMMAND echo "Skipped: needs Ceres")
  set_tests_properties(example.fit_with_ceres PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
endif()
