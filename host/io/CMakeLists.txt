find_package(fmt 9 REQUIRED GLOBAL)
find_library(FUSEGRAD_LIBCSV csv REQUIRED)

add_library(fusegrad_io STATIC
  cells.cpp csv_reader.cpp csv_writer.cpp estimate_reader.cpp message_table.cpp output_file.cpp target_file.cpp)
fusegrad_sees(fusegrad_io host)
target_link_libraries(fusegrad_io PUBLIC fusegrad fmt::fmt PRIVATE ${FUSEGRAD_LIBCSV})
