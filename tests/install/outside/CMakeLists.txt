cmake_minimum_required(VERSION 3.22)
project(outside CXX)

find_package(fusegrad 0.1 REQUIRED)
add_executable(outside main.cpp)
target_link_libraries(outside PRIVATE fusegrad::fusegrad fusegrad::mqtt fusegrad::shares)
