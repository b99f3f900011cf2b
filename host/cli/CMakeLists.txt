add_executable(fusegrad_cli)
fusegrad_add_together(fusegrad_cli rows -O2
  batch_job.cpp combine.cpp estimates.cpp fit_table.cpp gradients.cpp printers.cpp progress.cpp reject_log.cpp share.cpp)
fusegrad_add_together(fusegrad_cli fleets -O1 calibrate.cpp calibration_table.cpp score.cpp)
fusegrad_add_together(fusegrad_cli flags -O0
  batch_flags.cpp bench.cpp command.cpp file_channels.cpp info.cpp main.cpp output_names.cpp serve.cpp)
fusegrad_add_together(fusegrad_cli demo -O0 demo.cpp demo_fleet.cpp demo_live.cpp)
fusegrad_add_together(fusegrad_cli timings -O0 timings.cpp)
set_target_properties(fusegrad_cli PROPERTIES OUTPUT_NAME fusegrad
                      BUILD_RPATH ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} INSTALL_RPATH $ORIGIN/../lib)
fusegrad_sees(fusegrad_cli host)
target_compile_definitions(fusegrad_cli PRIVATE FUSEGRAD_VERSION="${PROJECT_VERSION}")
target_link_libraries(fusegrad_cli PRIVATE fusegrad_benchmark fusegrad_io fusegrad_service fusegrad_shares Boost::headers CLI11::CLI11 simdjson::simdjson TBB::tbb)
