find_package(GTest REQUIRED)

add_executable(wire_tests json_test.cpp)
fusegrad_sees(wire_tests host)
target_link_libraries(wire_tests PRIVATE fusegrad_wire GTest::gtest_main)
target_compile_options(wire_tests PRIVATE -O0)
add_test(NAME wire_tests COMMAND wire_tests)
