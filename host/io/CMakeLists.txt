find_package(fmt 9 REQUIRED GLOBAL)
find_library(FUSEGRAD_LIBCSV csv REQUIRED)

add_library(fusegrad_io STATIC)
fusegrad_add_together(fusegrad_io io -O2
  cells.cpp covariance_columns.cpp csv_estimates.cpp csv_reader.cpp csv_writer.cpp estimate_reader.cpp header.cpp
  input_file.cpp iso_time.cpp
  json_estimates.cpp line_reader.cpp message_table.cpp output_file.cpp result_writers.cpp table_layout.cpp
  sender_files.cpp target_file.cpp)
fusegrad_sees(fusegrad_io host)
target_link_libraries(fusegrad_io PUBLIC fusegrad fusegrad_wire fmt::fmt PRIVATE ${FUSEGRAD_LIBCSV})
