cmake_minimum_required(VERSION 3.25)
project(fusegrad VERSION 0.1.0 LANGUAGES CXX)

option(FUSEGRAD_CUDA "Build the CUDA plug-in if nvcc is found" ON)
option(FUSEGRAD_CLI "Build the fusegrad command" ${PROJECT_IS_TOP_LEVEL})
option(FUSEGRAD_TESTS "Build the tests, examples and benchmark" ${PROJECT_IS_TOP_LEVEL})
option(FUSEGRAD_QUICK "Build only the baseline CPU kernels, which are slower to run" OFF)
option(FUSEGRAD_WERROR "Treat warnings as errors" OFF)
set(FUSEGRAD_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/settings.cmake)
include(cmake/layers.cmake)
include(cmake/cuda.cmake)

add_subdirectory(kernels)
add_subdirectory(engine)
add_subdirectory(host)

if(FUSEGRAD_CLI)
  # What plain `make` builds.
  add_custom_target(product)
  add_dependencies(product fusegrad_cli)
  if(TARGET fusegrad_cuda)
    add_dependencies(product fusegrad_cuda)
  endif()
endif()

if(FUSEGRAD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
  add_subdirectory(bench)
endif()
