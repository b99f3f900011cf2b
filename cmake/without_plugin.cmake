# The target `without_plugin` is `all`, less the real CUDA plug-in and the program that times it. `make test` builds
# it on a machine that has no card to run them.
add_custom_target(without_plugin)

function(fusegrad_depend_on_folder target folder)
  get_directory_property(built DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  list(REMOVE_ITEM built ${target} product fusegrad_cuda fusegrad_bench_gpu)
  foreach(other IN LISTS built)
    get_target_property(excluded ${other} EXCLUDE_FROM_ALL)
    if(NOT excluded)
      add_dependencies(${target} ${other})
    endif()
  endforeach()
  get_directory_property(folders DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(below IN LISTS folders)
    fusegrad_depend_on_folder(${target} ${below})
  endforeach()
endfunction()
fusegrad_depend_on_folder(without_plugin ${PROJECT_SOURCE_DIR})

# Tests use those two files if they exist. After a change of the boundary they no longer match the rest of the build.
if(NOT FUSEGRAD_BUILD_ID STREQUAL FUSEGRAD_LAST_BUILD_ID)
  file(REMOVE ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libfusegrad_cuda.so ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/fusegrad_bench_gpu)
  set(FUSEGRAD_LAST_BUILD_ID ${FUSEGRAD_BUILD_ID} CACHE INTERNAL "")
endif()
