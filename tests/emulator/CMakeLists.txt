# The plug-in's own sources, built by g++ against the emulator. It takes Thrust from the CUDA toolkit.
find_package(Boost REQUIRED COMPONENTS context)
find_path(FUSEGRAD_THRUST_DIR thrust/version.h
          HINTS ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} PATH_SUFFIXES cccl REQUIRED)
set_source_files_properties(${FUSEGRAD_PLUGIN_SOURCES} PROPERTIES LANGUAGE CXX)
set_source_files_properties(warps.cpp PROPERTIES COMPILE_OPTIONS "-fno-sanitize=thread;-O2")
# Teams and crews give the kernels' loops another meaning. nvcc keeps each file's device functions apart, and so does this,
# with a warning for each constant.
set_source_files_properties(${PROJECT_SOURCE_DIR}/kernels/cuda/teams_float64.cu ${PROJECT_SOURCE_DIR}/kernels/cuda/teams_float32.cu
                            ${PROJECT_SOURCE_DIR}/kernels/cuda/crews.cu ${PROJECT_SOURCE_DIR}/kernels/cuda/batch/steps.cu
                            PROPERTIES COMPILE_OPTIONS "-fno-weak;-w")
set(builtins ${CMAKE_CURRENT_SOURCE_DIR}/cuda_builtins.hpp)
set_source_files_properties(compile.cpp PROPERTIES COMPILE_DEFINITIONS
  FUSEGRAD_COMPILER="${CMAKE_CXX_COMPILER} -std=c++20 -shared -fPIC -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/include -include ${builtins} -x c++ -")

find_library(FUSEGRAD_BLAS blas REQUIRED)
add_library(cublas_stand_in MODULE cublas_stand_in.cpp)
target_include_directories(cublas_stand_in SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_link_libraries(cublas_stand_in PRIVATE ${FUSEGRAD_BLAS})
set_target_properties(cublas_stand_in PROPERTIES CXX_VISIBILITY_PRESET default)
set_source_files_properties(device.cpp PROPERTIES COMPILE_DEFINITIONS FUSEGRAD_BLAS_STAND_IN="$<TARGET_FILE:cublas_stand_in>")

# The emulator, and the plug-in on it.
function(add_emulator suffix)
  add_library(fusegrad_emulator${suffix} OBJECT compile.cpp device.cpp warps.cpp)
  fusegrad_sees(fusegrad_emulator${suffix} engine kernels tests)
  target_link_libraries(fusegrad_emulator${suffix} PUBLIC Boost::context ${CMAKE_DL_LIBS})
  target_include_directories(fusegrad_emulator${suffix} SYSTEM PUBLIC ${FUSEGRAD_THRUST_DIR})
  target_compile_definitions(fusegrad_emulator${suffix} PUBLIC THRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP)
  target_compile_options(fusegrad_emulator${suffix} PUBLIC -include ${builtins} -fno-semantic-interposition)

  fusegrad_add_plugin(fusegrad_cuda_emulated${suffix} ${CMAKE_CURRENT_SOURCE_DIR} ${FUSEGRAD_PLUGIN_SOURCES})
  target_link_libraries(fusegrad_cuda_emulated${suffix} PRIVATE fusegrad_emulator${suffix})
  add_dependencies(fusegrad_cuda_emulated${suffix} cublas_stand_in)
endfunction()

# Any further arguments launch the test.
function(add_tested_emulator suffix)
  add_emulator("${suffix}")
  add_executable(emulator_tests${suffix} device_test.cpp)
  fusegrad_sees(emulator_tests${suffix} engine kernels tests)
  target_link_libraries(emulator_tests${suffix} PRIVATE fusegrad_emulator${suffix} GTest::gmock GTest::gtest_main)
  add_test(NAME emulator${suffix} COMMAND ${ARGN} $<TARGET_FILE:emulator_tests${suffix}>)
endfunction()

add_tested_emulator("")
# Thrust's temporary arrays bind references to null pointers, harmlessly.
target_compile_options(fusegrad_emulator PUBLIC -O1 -fno-sanitize=null)

# The program that bench/gpu/tune builds, for each kind of kernel that it takes.
function(add_tuned_kernel name dim through)
  set(source ${PROJECT_SOURCE_DIR}/bench/gpu/tuning/one_kernel.cu)
  set_source_files_properties(${source} PROPERTIES LANGUAGE CXX)
  add_executable(${name} ${source})
  fusegrad_sees(${name} engine kernels tests)
  target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_definitions(${name} PRIVATE TUNED_D=${dim} TUNED_THROUGH=${through})
  target_link_libraries(${name} PRIVATE fusegrad_emulator)
  add_test(NAME ${name} COMMAND ${name} 0.005)
endfunction()

add_tuned_kernel(tuned_main_job 3 1)
add_tuned_kernel(tuned_kl 6 0)
add_tuned_kernel(tuned_kl_in_teams 9 0)

# The plug-in under a sanitizer, with one fixed size and unoptimised, to be quick to build. The engine's tests
# are only linked with it: what is checked is the plug-in. Only `make test-emulator` builds and runs these.
function(add_sanitized_emulator name sanitizers)
  set(if_asked ${CMAKE_CURRENT_SOURCE_DIR}/if-asked)
  add_tested_emulator(_${name} ${if_asked})
  target_compile_options(fusegrad_emulator_${name} PUBLIC
                         -O0 -fsanitize=${sanitizers} -fno-sanitize=null,vptr -fno-sanitize-recover=all)
  target_compile_definitions(fusegrad_emulator_${name} PUBLIC FUSEGRAD_ONE_SIZE ${ARGN})
  target_link_options(fusegrad_emulator_${name} PUBLIC -fsanitize=${sanitizers})

  add_executable(engine_tests_${name})
  target_link_libraries(engine_tests_${name} PRIVATE engine_test_objects)
  target_link_options(engine_tests_${name} PRIVATE -fsanitize=${sanitizers})
  add_test(NAME kernels_${name} COMMAND ${if_asked} $<TARGET_FILE:engine_tests_${name}>
           --gtest_filter=ExecutionPolicies.*/emulated_gpu:WarpTrips.*Angles*/emulated_gpu:WarpTrips.*SameBits*/emulated_gpu:Chunks.*/emulated_gpu:GpuBatches.*Status*/emulated_gpu:GpuPairs.*Fault*/emulated_gpu:GpuFrames.*/emulated_gpu:DeviceArrays.*/emulated_gpu:*Newest*/emulated_gpu)
  set_tests_properties(emulator_${name} kernels_${name} PROPERTIES LABELS sanitized_emulator SKIP_RETURN_CODE 77
                       ENVIRONMENT "FUSEGRAD_EMULATOR=libfusegrad_cuda_emulated_${name}.so;TSAN_OPTIONS=halt_on_error=1")

  set(built fusegrad_emulator_${name} fusegrad_cuda_emulated_${name} emulator_tests_${name} engine_tests_${name})
  set_target_properties(${built} PROPERTIES EXCLUDE_FROM_ALL ON)
  add_dependencies(sanitized_emulators ${built})
endfunction()

if(NOT FUSEGRAD_SANITIZE)
  add_sanitized_emulator(asan address,undefined)
  add_sanitized_emulator(tsan thread FUSEGRAD_THREAD_SANITIZER)
endif()

# For `make gpu-report`. Its kernels report each read and write to trace.cpp.
add_emulator(_traced)
target_sources(fusegrad_emulator_traced PRIVATE trace.cpp)
target_compile_definitions(fusegrad_emulator_traced PRIVATE FUSEGRAD_TRACED)
target_compile_options(fusegrad_cuda_emulated_traced PRIVATE -O1 -fno-builtin --param=tsan-instrument-func-entry-exit=0
                       -fsanitize=thread)
set_target_properties(fusegrad_emulator_traced fusegrad_cuda_emulated_traced PROPERTIES EXCLUDE_FROM_ALL ON)

if(TARGET fusegrad_nvrtc)
  add_test_program(nvrtc_tests nvrtc_test.cpp)
  fusegrad_sees(nvrtc_tests engine kernels)
  target_link_libraries(nvrtc_tests PRIVATE fusegrad_nvrtc each_backend test_examples)
endif()
