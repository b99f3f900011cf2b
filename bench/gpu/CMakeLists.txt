add_executable(fusegrad_bench_gpu job.cpp main.cpp)
fusegrad_sees(fusegrad_bench_gpu bench engine kernels tests)
target_link_libraries(fusegrad_bench_gpu PRIVATE test_examples)
target_compile_options(fusegrad_bench_gpu PRIVATE -O1)
