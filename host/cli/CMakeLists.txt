find_package(Boost REQUIRED)
find_package(CLI11 REQUIRED)
find_package(TBB REQUIRED)

add_executable(fusegrad_cli)
fusegrad_add_together(fusegrad_cli rows -O2
  account.cpp batch_job.cpp disagreement.cpp fuse.cpp gradients_run.cpp meetings.cpp printers.cpp
  progress.cpp share.cpp combine.cpp terms.cpp track.cpp transform.cpp)
fusegrad_add_together(fusegrad_cli fleets -O1
  associate.cpp calibrate.cpp calibration_table.cpp demo_fleet.cpp matching.cpp score.cpp truth.cpp)
fusegrad_add_together(fusegrad_cli flags -O0
  batch_flags.cpp command.cpp main.cpp output_names.cpp bench.cpp demo.cpp gradients.cpp info.cpp question.cpp
  serve.cpp)
set_target_properties(fusegrad_cli PROPERTIES OUTPUT_NAME fusegrad
                      BUILD_RPATH ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} INSTALL_RPATH $ORIGIN/../lib)
fusegrad_sees(fusegrad_cli host)
target_compile_definitions(fusegrad_cli PRIVATE FUSEGRAD_VERSION="${PROJECT_VERSION}")
target_link_libraries(fusegrad_cli PRIVATE fusegrad_io fusegrad_service fusegrad_shares Boost::headers CLI11::CLI11 TBB::tbb)
