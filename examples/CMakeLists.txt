foreach(example IN ITEMS fuse_arrays loss_node)
  add_executable(example_${example} ${example}.cpp)
  target_link_libraries(example_${example} PRIVATE fusegrad::fusegrad)
  add_test(NAME example.${example} COMMAND example_${example})
endforeach()

set_tests_properties(example.fuse_arrays PROPERTIES PASS_REGULAR_EXPRESSION "fused 1.2 2.2, gradient 0.25 0.25")
set_tests_properties(example.loss_node PROPERTIES PASS_REGULAR_EXPRESSION "map: 0.5 -1.*height: 0 2" TIMEOUT 60)
