# The plug-in's own sources, built by g++ against the emulator. It takes Thrust from the CUDA toolkit.
find_path(FUSEGRAD_THRUST_DIR thrust/version.h
          HINTS ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} PATH_SUFFIXES cccl REQUIRED)

add_library(fusegrad_emulator OBJECT device.cpp)
fusegrad_sees(fusegrad_emulator engine)
target_link_libraries(fusegrad_emulator PUBLIC fusegrad_dense)
target_include_directories(fusegrad_emulator SYSTEM PUBLIC ${FUSEGRAD_THRUST_DIR})
target_compile_definitions(fusegrad_emulator PUBLIC THRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP)
target_compile_options(fusegrad_emulator PUBLIC -include ${CMAKE_CURRENT_SOURCE_DIR}/cuda_builtins.hpp)
# Thrust's temporary arrays bind references to null pointers, harmlessly.
target_compile_options(fusegrad_emulator PUBLIC -fno-sanitize=null)

set_source_files_properties(${FUSEGRAD_PLUGIN_SOURCES} PROPERTIES LANGUAGE CXX)
fusegrad_add_plugin(fusegrad_cuda_emulated ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(fusegrad_cuda_emulated PRIVATE fusegrad_emulator)
target_compile_options(fusegrad_cuda_emulated PRIVATE -O1)

add_test_program(emulator_tests device_test.cpp)
target_link_libraries(emulator_tests PRIVATE fusegrad_emulator)
