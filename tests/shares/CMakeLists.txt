add_executable(shares_tests io_test.cpp)
target_link_libraries(shares_tests PRIVATE fusegrad_shares GTest::gtest_main)
target_compile_options(shares_tests PRIVATE -O0)
add_test(NAME shares_tests COMMAND shares_tests)
