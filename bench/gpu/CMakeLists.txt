add_executable(fusegrad_bench_gpu main.cpp)
fusegrad_sees(fusegrad_bench_gpu bench engine kernels)
target_link_libraries(fusegrad_bench_gpu PRIVATE fusegrad)

add_custom_target(gpu-bundle
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/pack ${PROJECT_BINARY_DIR}
  DEPENDS engine_tests fusegrad_bench_gpu fusegrad_cuda)
