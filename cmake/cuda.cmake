if(FUSEGRAD_CUDA)
  include(CheckLanguage)
  check_language(CUDA)
endif()

set(nvcc_version 0)
if(FUSEGRAD_CUDA AND CMAKE_CUDA_COMPILER)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE nvcc_version)
  string(REGEX REPLACE ".*release ([0-9.]+).*" "\\1" nvcc_version "${nvcc_version}")
  if(nvcc_version VERSION_LESS 12)
    message(WARNING "nvcc is ${nvcc_version}, and C++20 needs 12 or newer: building without the cuda back end")
  endif()
endif()

if(nvcc_version VERSION_GREATER_EQUAL 12)
  set(FUSEGRAD_HAS_CUDA ON)
  set(CMAKE_CUDA_ARCHITECTURES OFF CACHE STRING "OFF means those that engine/CMakeLists.txt sets")
  set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
  enable_language(CUDA)
  # Spelled out, since CMake 3.25.1 does not know that nvcc has C++20.
  add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:-std=c++20;--expt-relaxed-constexpr>")
else()
  set(FUSEGRAD_HAS_CUDA OFF)
  message(STATUS "No CUDA toolkit: building without the cuda back end")
endif()

# The library loads only a plug-in that agrees with it on everything that crosses between them, which
# includes each kernel's arguments. It does not include their tuning.
file(GLOB_RECURSE boundary RELATIVE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/kernels/*.hpp)
list(REMOVE_ITEM boundary kernels/cuda/tuning.hpp)
list(APPEND boundary
     engine/backends/backend.hpp engine/backends/cuda/plugin.hpp engine/memory/gpu.hpp
     engine/memory/arena.hpp engine/memory/workspace.hpp include/fusegrad/arrays.hpp include/fusegrad/numbers.hpp include/fusegrad/ports.hpp include/fusegrad/rule.hpp include/fusegrad/status.hpp)
list(TRANSFORM boundary PREPEND ${PROJECT_SOURCE_DIR}/)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${boundary})
set(FUSEGRAD_BUILD_ID ${PROJECT_VERSION})
foreach(header IN LISTS boundary)
  file(SHA1 ${header} hash)
  string(SHA1 FUSEGRAD_BUILD_ID ${FUSEGRAD_BUILD_ID}${hash})
endforeach()

set(FUSEGRAD_PLUGIN_SOURCES
    kernels/cuda/teams_float64.cu kernels/cuda/crews.cu kernels/cuda/teams_float32.cu kernels/cuda/fixed_sizes.cu
    kernels/cuda/trips.cu kernels/cuda/frames.cu kernels/cuda/pairs.cu kernels/cuda/tracks.cu kernels/cuda/grids.cu
    kernels/cuda/batch/steps.cu kernels/cuda/batch/batch.cpp kernels/cuda/batch/entries.cpp
    engine/backends/cuda/batches.cu engine/backends/cuda/keys.cu engine/backends/cuda/backend.cu engine/backends/cuda/pool.cu
    engine/memory/arena.cpp engine/memory/workspace.cpp)
list(TRANSFORM FUSEGRAD_PLUGIN_SOURCES PREPEND ${PROJECT_SOURCE_DIR}/)

# A plug-in from the sources that follow, with the `Device` class that is in <device_dir>/device.cuh.
function(fusegrad_add_plugin target device_dir)
  add_library(${target} MODULE ${ARGN})
  fusegrad_sees(${target} engine kernels)
  target_include_directories(${target} PRIVATE ${device_dir})
  target_link_libraries(${target} PRIVATE fusegrad_cublas)
  # batch.cpp only queues work, so optimising it further gains nothing.
  set_source_files_properties(${PROJECT_SOURCE_DIR}/kernels/cuda/batch/batch.cpp PROPERTIES COMPILE_OPTIONS -Og)
  set_source_files_properties(${PROJECT_SOURCE_DIR}/engine/backends/cuda/backend.cu PROPERTIES
                              COMPILE_DEFINITIONS FUSEGRAD_BUILD_ID="${FUSEGRAD_BUILD_ID}")
  target_link_options(${target} PRIVATE LINKER:--version-script=${device_dir}/plugin.map)
endfunction()
