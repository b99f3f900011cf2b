# Sources include each other by their path from the root, as in "kernels/jobs.hpp". No target has the
# root on its include path, though: each sees only the layers that it is given here, so an include that
# points the wrong way does not compile.
foreach(layer IN ITEMS kernels engine host tests bench)
  set(view ${PROJECT_BINARY_DIR}/layers/${layer})
  file(MAKE_DIRECTORY ${view})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${layer} ${view}/${layer} SYMBOLIC)
endforeach()

# fusegrad_sees(<target> <layer>...). Every target sees the public headers.
function(fusegrad_sees target)
  list(TRANSFORM ARGN PREPEND ${PROJECT_BINARY_DIR}/layers/)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/include ${ARGN})
endfunction()

# fusegrad_add_together(<target> <name> <optimisation> <source>...) compiles sources as one, so that the headers
# and templates which they share are compiled once. That is most of the time that a small file takes.
function(fusegrad_add_together target name optimisation)
  list(TRANSFORM ARGN REPLACE "(.+)" "#include \"${CMAKE_CURRENT_SOURCE_DIR}/\\1\"\n" OUTPUT_VARIABLE lines)
  list(JOIN lines "" text)
  set(file ${CMAKE_CURRENT_BINARY_DIR}/${name}.together.cpp)
  file(CONFIGURE OUTPUT ${file} CONTENT "${text}")
  target_sources(${target} PRIVATE ${file})
  set_source_files_properties(${file} PROPERTIES COMPILE_OPTIONS
                              "$<$<CONFIG:Release>:${optimisation}>;-Wno-subobject-linkage")
endfunction()
