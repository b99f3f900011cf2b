# `cmake --install`: the command, the plug-in, and the package for find_package(fusegrad).
include(CMakePackageConfigHelpers)

set(libraries fusegrad fusegrad_engine fusegrad_kernels)
if(FUSEGRAD_CLI)
  set_target_properties(fusegrad_mqtt PROPERTIES EXPORT_NAME mqtt)
  set_target_properties(fusegrad_shares PROPERTIES EXPORT_NAME shares)
  list(APPEND libraries fusegrad_mqtt fusegrad_shares fusegrad_wire)
  install(TARGETS fusegrad_cli DESTINATION bin)
endif()
if(TARGET fusegrad_cuda)
  # `make demo` does not build it, and neither does `make test` with no card.
  install(TARGETS fusegrad_cuda DESTINATION lib OPTIONAL)
  install(CODE [[
    if(NOT EXISTS "$<TARGET_FILE:fusegrad_cuda>")
      message(STATUS "Not installing the CUDA plug-in, which has not been built; plain `make` builds it")
    endif()]])
endif()
install(TARGETS ${libraries} EXPORT fusegrad DESTINATION lib INCLUDES DESTINATION include)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ DESTINATION include)

set(package lib/cmake/fusegrad)
install(EXPORT fusegrad NAMESPACE fusegrad:: FILE targets.cmake DESTINATION ${package})
write_basic_package_version_file(fusegradConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/fusegradConfig.cmake ${CMAKE_CURRENT_BINARY_DIR}/fusegradConfigVersion.cmake
        DESTINATION ${package})
