# Each NAME_fuzz.cpp is a libFuzzer target, which scripts/fuzz builds with Clang. Here it becomes a test that
# replays corpus/NAME.
add_compile_options(-O0)  # Quicker to build; the work is in the libraries.
add_library(fuzz_replay_main OBJECT replay.cpp)

file(GLOB targets CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_fuzz.cpp)
foreach(source IN LISTS targets)
  string(REPLACE _fuzz.cpp "" name ${source})
  add_executable(fuzz_replay_${name} ${source})
  fusegrad_sees(fuzz_replay_${name} tests host engine kernels)
  target_link_libraries(fuzz_replay_${name} PRIVATE fuzz_replay_main fusegrad_io fusegrad_mqtt fusegrad_shares)
  add_test(NAME fuzz_corpus.${name} COMMAND fuzz_replay_${name} ${CMAKE_CURRENT_SOURCE_DIR}/corpus/${name})
endforeach()
