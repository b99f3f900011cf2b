foreach(name IN ITEMS arrays messages frames)
  add_executable(release_${name} ${name}.cpp)
  target_compile_options(release_${name} PRIVATE -O0)  # Quicker to build
  add_test(NAME release_${name} COMMAND release_${name} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/samples)
  set_tests_properties(release_${name} PROPERTIES TIMEOUT 300)
endforeach()

# The frozen programs see the public headers alone, as a user's do.
target_link_libraries(release_arrays PRIVATE fusegrad::fusegrad fusegrad::shares)
target_link_libraries(release_messages PRIVATE fusegrad::mqtt)

fusegrad_sees(release_frames host)
target_link_libraries(release_frames PRIVATE fusegrad::mqtt)
