foreach(name IN ITEMS frames)
  add_executable(release_${name} ${name}.cpp)
  target_compile_options(release_${name} PRIVATE -O0)  # Quicker to build
  add_test(NAME release_${name} COMMAND release_${name} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/samples)
  set_tests_properties(release_${name} PROPERTIES TIMEOUT 300)
endforeach()


fusegrad_sees(release_frames host)
target_link_libraries(release_frames PRIVATE fusegrad::mqtt)
