add_executable(fusegrad_bench_gpu call.cpp main.cpp)
fusegrad_sees(fusegrad_bench_gpu bench engine host kernels)
target_link_libraries(fusegrad_bench_gpu PRIVATE fusegrad_benchmark)
target_compile_options(fusegrad_bench_gpu PRIVATE -O1)
