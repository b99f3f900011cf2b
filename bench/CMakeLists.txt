
# Built only by `make bench`. The Eigen loops are compiled for this very CPU, as their author would.
add_executable(fusegrad_bench EXCLUDE_FROM_ALL main.cpp calls.cpp eigen_loops.cpp eigen_tracks.cpp)
fusegrad_sees(fusegrad_bench bench host)
target_link_libraries(fusegrad_bench PRIVATE fusegrad_benchmark Eigen3::Eigen)
# GCC 12 warns of its own AVX-512 intrinsics there.
set_source_files_properties(eigen_loops.cpp eigen_tracks.cpp tracker.cpp PROPERTIES
                            COMPILE_OPTIONS "-O3;-march=native;-fno-math-errno;-ffp-contract=fast;-w")

add_custom_target(benchmarks DEPENDS fusegrad_bench)
foreach(name IN ITEMS menu node robust shapes tracker weights)
  add_executable(fusegrad_bench_${name} EXCLUDE_FROM_ALL ${name}.cpp)
  fusegrad_sees(fusegrad_bench_${name} bench host)
  target_link_libraries(fusegrad_bench_${name} PRIVATE fusegrad_benchmark)
  add_dependencies(benchmarks fusegrad_bench_${name})
endforeach()
target_link_libraries(fusegrad_bench_tracker PRIVATE Eigen3::Eigen)

if(TARGET fusegrad_cuda)
  add_subdirectory(gpu)
endif()

if(TARGET fusegrad::mqtt)
  add_executable(fusegrad_bench_service EXCLUDE_FROM_ALL service.cpp)
  fusegrad_sees(fusegrad_bench_service host)
  target_link_libraries(fusegrad_bench_service PRIVATE fusegrad::mqtt)
  add_dependencies(benchmarks fusegrad_bench_service fusegrad_cli)
endif()
