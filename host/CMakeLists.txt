find_package(Threads REQUIRED)

# The library: the engine and the loss node, with no file or command-line libraries.
add_library(fusegrad STATIC
  batch/columns.cpp batch/gradient_batches.cpp batch/group_batches.cpp batch/target_table.cpp
  node/answer.cpp node/gradient_checker.cpp node/group_answers.cpp node/group_memory.cpp
  node/in_process_network.cpp node/loss_node.cpp node/neighbors.cpp node/outcome.cpp)
add_library(fusegrad::fusegrad ALIAS fusegrad)
fusegrad_sees(fusegrad host)
target_include_directories(fusegrad PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_compile_features(fusegrad PUBLIC cxx_std_20)
target_link_libraries(fusegrad PUBLIC fusegrad_engine Threads::Threads)

if(NOT FUSEGRAD_CLI)
  return()
endif()

find_package(CLI11 REQUIRED)
find_package(fmt 9 REQUIRED)
find_library(FUSEGRAD_LIBCSV csv REQUIRED)

add_library(fusegrad_io STATIC
  io/cells.cpp io/csv_reader.cpp io/csv_writer.cpp io/estimate_reader.cpp io/message_table.cpp
  io/output_file.cpp io/target_file.cpp)
fusegrad_sees(fusegrad_io host)
target_link_libraries(fusegrad_io PUBLIC fusegrad fmt::fmt PRIVATE ${FUSEGRAD_LIBCSV})

add_executable(fusegrad_cli cli/demo.cpp cli/fuse.cpp cli/gradients.cpp cli/info.cpp cli/main.cpp cli/outputs.cpp)
set_target_properties(fusegrad_cli PROPERTIES OUTPUT_NAME fusegrad)
fusegrad_sees(fusegrad_cli host)
target_compile_definitions(fusegrad_cli PRIVATE FUSEGRAD_VERSION="${PROJECT_VERSION}")
target_link_libraries(fusegrad_cli PRIVATE fusegrad_io CLI11::CLI11)
