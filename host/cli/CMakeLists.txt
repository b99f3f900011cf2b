find_package(CLI11 REQUIRED)

add_executable(fusegrad_cli demo.cpp fuse.cpp gradients.cpp info.cpp main.cpp outputs.cpp)
set_target_properties(fusegrad_cli PROPERTIES OUTPUT_NAME fusegrad)
fusegrad_sees(fusegrad_cli host)
target_compile_definitions(fusegrad_cli PRIVATE FUSEGRAD_VERSION="${PROJECT_VERSION}")
target_link_libraries(fusegrad_cli PRIVATE fusegrad_io CLI11::CLI11)
