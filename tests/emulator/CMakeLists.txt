# What answers the vendor's calls
add_library(fusegrad_dense STATIC ${PROJECT_SOURCE_DIR}/kernels/cpu/dense.cpp)
fusegrad_sees(fusegrad_dense kernels)
target_link_libraries(fusegrad_dense PRIVATE Eigen3::Eigen)

# The plug-in's own sources, built by g++ against the emulator. It takes Thrust from the CUDA toolkit.
find_package(Boost REQUIRED COMPONENTS context)
find_path(FUSEGRAD_THRUST_DIR thrust/version.h
          HINTS ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} PATH_SUFFIXES cccl REQUIRED)
set_source_files_properties(${FUSEGRAD_PLUGIN_SOURCES} ${FUSEGRAD_FIXED_SIZES_SOURCE} ${FUSEGRAD_TEAMS_SOURCE}
                            PROPERTIES LANGUAGE CXX)
set_source_files_properties(warps.cpp PROPERTIES COMPILE_OPTIONS "-fno-sanitize=thread;-O2")

# The emulator, the plug-in on it, and the emulator's own tests. The arguments are more sources for the plug-in.
function(add_emulator suffix)
  add_library(fusegrad_emulator${suffix} OBJECT device.cpp warps.cpp)
  fusegrad_sees(fusegrad_emulator${suffix} engine kernels tests)
  target_link_libraries(fusegrad_emulator${suffix} PUBLIC fusegrad_dense Boost::context)
  target_include_directories(fusegrad_emulator${suffix} SYSTEM PUBLIC ${FUSEGRAD_THRUST_DIR})
  target_compile_definitions(fusegrad_emulator${suffix} PUBLIC THRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP)
  target_compile_options(fusegrad_emulator${suffix} PUBLIC -include ${CMAKE_CURRENT_SOURCE_DIR}/cuda_builtins.hpp)

  fusegrad_add_plugin(fusegrad_cuda_emulated${suffix} ${CMAKE_CURRENT_SOURCE_DIR} ${ARGN})
  target_link_libraries(fusegrad_cuda_emulated${suffix} PRIVATE fusegrad_emulator${suffix})

  add_executable(emulator_tests${suffix} device_test.cpp)
  fusegrad_sees(emulator_tests${suffix} engine kernels tests)
  target_link_libraries(emulator_tests${suffix} PRIVATE fusegrad_emulator${suffix} GTest::gmock GTest::gtest_main)
  add_test(NAME emulator${suffix} COMMAND emulator_tests${suffix})
endfunction()

add_emulator("" ${FUSEGRAD_FIXED_SIZES_SOURCE} ${FUSEGRAD_TEAMS_SOURCE})
# Thrust's temporary arrays bind references to null pointers, harmlessly.
target_compile_options(fusegrad_emulator PUBLIC -O1 -fno-sanitize=null)

# The same under a sanitizer, with run-time d alone and unoptimised, to be quick to build. The engine's tests
# are only linked with it: what is checked is the plug-in.
function(add_sanitized_emulator name sanitizers)
  add_emulator(_${name})
  target_compile_options(fusegrad_emulator_${name} PUBLIC
                         -O0 -fsanitize=${sanitizers} -fno-sanitize=null,vptr -fno-sanitize-recover=all)
  target_compile_definitions(fusegrad_emulator_${name} PUBLIC FUSEGRAD_ONE_SIZE ${ARGN})
  target_link_options(fusegrad_emulator_${name} PUBLIC -fsanitize=${sanitizers})

  add_executable(engine_tests_${name})
  target_link_libraries(engine_tests_${name} PRIVATE engine_test_objects)
  target_link_options(engine_tests_${name} PRIVATE -fsanitize=${sanitizers})
  add_test(NAME kernels_${name} COMMAND engine_tests_${name} --gtest_filter=*Chunks*/emulated_gpu:*DeviceArrays*/emulated_gpu:*Newest*/emulated_gpu)
  set_tests_properties(emulator_${name} kernels_${name} PROPERTIES ENVIRONMENT
                       "FUSEGRAD_EMULATOR=libfusegrad_cuda_emulated_${name}.so;TSAN_OPTIONS=halt_on_error=1")
endfunction()

if(NOT FUSEGRAD_SANITIZE)
  add_sanitized_emulator(asan address,undefined)
  target_sources(fusegrad_cuda_emulated_asan PRIVATE ${FUSEGRAD_TEAMS_SOURCE})
  add_sanitized_emulator(tsan thread FUSEGRAD_THREAD_SANITIZER)
endif()
