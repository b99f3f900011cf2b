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
