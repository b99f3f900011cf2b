find_package(CLI11 REQUIRED)
find_package(TBB REQUIRED)

add_executable(fusegrad_cli
  account.cpp batch_flags.cpp batch_job.cpp command.cpp main.cpp output_names.cpp printers.cpp progress.cpp
  bench.cpp combine.cpp demo.cpp fuse.cpp gradients.cpp gradients_run.cpp info.cpp question.cpp serve.cpp share.cpp)
set_target_properties(fusegrad_cli PROPERTIES OUTPUT_NAME fusegrad
                      BUILD_RPATH ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} INSTALL_RPATH $ORIGIN/../lib)
fusegrad_sees(fusegrad_cli host)
target_compile_definitions(fusegrad_cli PRIVATE FUSEGRAD_VERSION="${PROJECT_VERSION}")
target_link_libraries(fusegrad_cli PRIVATE fusegrad_io fusegrad_service fusegrad_shares CLI11::CLI11 TBB::tbb)
set_source_files_properties(command.cpp PROPERTIES COMPILE_OPTIONS -O1)  # Quicker to build; it runs once.
