add_library(fusegrad_io STATIC)
fusegrad_add_together(fusegrad_io messages -O2
  arrow.cpp cells.cpp columns.cpp csv_reader.cpp estimate_reader.cpp input_file.cpp iso_time.cpp json_estimates.cpp
  line_reader.cpp lone_object.cpp message_columns.cpp message_selection.cpp message_table.cpp
  ros_estimates.cpp source.cpp table_estimates.cpp)
fusegrad_add_together(fusegrad_io tables -O2
  covariance_columns.cpp csv_writer.cpp header.cpp pose_file.cpp reading.cpp refusals.cpp
  result_table.cpp result_writers.cpp ros_layout.cpp sender_files.cpp sender_table.cpp table_layout.cpp target_file.cpp)
fusegrad_add_together(fusegrad_io forms -O2 derived_columns.cpp derived_table.cpp mean_columns.cpp truth.cpp)
fusegrad_add_together(fusegrad_io io_geometry -O1 earth.cpp ros_pose.cpp)
fusegrad_sees(fusegrad_io host)
target_link_libraries(fusegrad_io PUBLIC fusegrad fusegrad_wire fmt::fmt PRIVATE ${FUSEGRAD_LIBCSV} ${FUSEGRAD_GEOGRAPHICLIB} Eigen3::Eigen)
