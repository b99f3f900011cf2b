# The libraries that several folders use. A version in find_package would also refuse the next major one.
macro(fusegrad_find name least)
  find_package(${name} REQUIRED NO_MODULE)
  if(${name}_VERSION VERSION_LESS ${least})
    message(FATAL_ERROR "fusegrad needs ${name} ${least} or newer, and found ${${name}_VERSION}")
  endif()
endmacro()

fusegrad_find(Eigen3 3.4)
if(FUSEGRAD_CLI)
  fusegrad_find(fmt 8)
  fusegrad_find(simdjson 1)
endif()
