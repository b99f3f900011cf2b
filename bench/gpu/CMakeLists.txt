foreach(program IN ITEMS bench_gpu:main gpu_info:info)
  string(REPLACE ":" ";" program ${program})
  list(POP_FRONT program name source)
  add_executable(fusegrad_${name} ${source}.cpp)
  fusegrad_sees(fusegrad_${name} bench engine kernels)
  target_link_libraries(fusegrad_${name} PRIVATE fusegrad)
endforeach()

add_custom_target(gpu-bundle
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/pack ${PROJECT_BINARY_DIR}
  DEPENDS engine_tests fusegrad_bench_gpu fusegrad_gpu_info fusegrad_cuda)
