if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU" OR CMAKE_CXX_COMPILER_VERSION VERSION_LESS 11)
  message(FATAL_ERROR "fusegrad needs GCC 11 or newer; choose it with CXX=g++-11")
endif()

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow>")
if(NOT FUSEGRAD_SANITIZE)  # Under a sanitizer, GCC gives false warnings.
  set(CMAKE_COMPILE_WARNING_AS_ERROR ${FUSEGRAD_WERROR})
endif()

# On x86, GCC clears and copies a struct of a few hundred bytes by an instruction that is slow to start. A call of
# the engine does so a dozen times.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(FUSEGRAD_QUICK_COPIES -mstringop-strategy=libcall)
endif()

if(FUSEGRAD_SANITIZE)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fsanitize=${FUSEGRAD_SANITIZE};-fno-sanitize-recover=all;-O1;-g1>")
  add_link_options(-fsanitize=${FUSEGRAD_SANITIZE})
endif()

# The one library whose package has another name on Ubuntu 22.04.
set(fusegrad_geographiclib_package libgeographiclib-dev)
cmake_host_system_information(RESULT codename QUERY DISTRIB_VERSION_CODENAME)
if(codename STREQUAL jammy)
  set(fusegrad_geographiclib_package libgeographic-dev)
endif()
