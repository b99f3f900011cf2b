# Finds the libraries, and names together all that are missing or too old.
set(fusegrad_faults "")
set(fusegrad_packages "")
if(POLICY CMP0167)
  cmake_policy(SET CMP0167 OLD)  # Boost's own package is missing in a cross build, which needs only its headers.
endif()

# A library that does not state its version passes.
macro(fusegrad_check name is_found version least package)
  if(NOT ${is_found})
    string(APPEND fusegrad_faults "  ${name} is missing.\n")
    string(APPEND fusegrad_packages " ${package}")
  elseif(NOT "${version}" STREQUAL "" AND "${version}" VERSION_LESS ${least})
    string(APPEND fusegrad_faults "  ${name} ${version} is too old: ${least} or newer is needed.\n")
    list(APPEND fusegrad_too_old ${name})
    unset(${name}_DIR CACHE)  # So that the next run finds a newer one
  endif()
endmacro()

# A version in find_package would also refuse the next major one.
macro(fusegrad_find name least package)
  find_package(${name} ${ARGN})
  fusegrad_check(${name} ${name}_FOUND "${${name}_VERSION}" ${least} "${package}")
endmacro()

# For a library with no CMake package. The arguments after `header` are the macros that hold its version there.
macro(fusegrad_find_library variable name least package header)
  find_library(${variable} ${name})
  unset(fusegrad_header)
  find_file(fusegrad_header ${header} NO_CACHE)
  set(fusegrad_numbers "")
  if(fusegrad_header)
    foreach(part IN ITEMS ${ARGN})
      file(STRINGS ${fusegrad_header} fusegrad_line REGEX "^#define ${part} ")
      string(REGEX MATCH "[0-9.]+" fusegrad_number "${fusegrad_line}")
      list(APPEND fusegrad_numbers ${fusegrad_number})
    endforeach()
  endif()
  list(JOIN fusegrad_numbers . fusegrad_numbers)
  fusegrad_check(lib${name} ${variable} "${fusegrad_numbers}" ${least} ${package})
  if(lib${name} IN_LIST fusegrad_too_old)
    unset(${variable} CACHE)
  endif()
endmacro()

# Each comment names what came with that version. Any release serves where the least is 0.
set(fusegrad_too_old "")
fusegrad_find(Boost 1.70 libboost-dev)  # BoostConfig.cmake
fusegrad_find(Eigen3 3.4 libeigen3-dev NO_MODULE)  # Slices by lists of indices
fusegrad_find(TBB 2021.1 libtbb-dev)  # The headers in oneapi/
fusegrad_find(xsimd 8.1 libxsimd-dev)  # make_sized_batch_t
find_path(FUSEGRAD_LBFGSPP_DIR LBFGS.h)
fusegrad_check(LBFGS++ FUSEGRAD_LBFGSPP_DIR "" 0 liblbfgspp-dev)

if(FUSEGRAD_CLI)
  fusegrad_find(CLI11 2.0 libcli11-dev)  # set_version_flag
  fusegrad_find(fmt 8.1 libfmt-dev NO_MODULE)  # Escaped texts in a range
  fusegrad_find(prometheus-cpp 0 "prometheus-cpp-dev zlib1g-dev")
  fusegrad_find(simdjson 1.0 libsimdjson-dev NO_MODULE)  # current_location
  fusegrad_find(spdlog 1.9 libspdlog-dev)  # Support for fmt 8
  fusegrad_find(tomlplusplus 3.0 libtomlplusplus-dev)  # toml::key
  # The present API
  fusegrad_find_library(FUSEGRAD_LIBCSV csv 3.0 libcsv-dev csv.h CSV_MAJOR CSV_MINOR CSV_RELEASE)
  fusegrad_find_library(FUSEGRAD_LIBMOSQUITTO mosquitto 2.0 libmosquitto-dev mosquitto.h
                        LIBMOSQUITTO_MAJOR LIBMOSQUITTO_MINOR LIBMOSQUITTO_REVISION)  # MOSQ_OPT_TCP_NODELAY
  fusegrad_find_library(FUSEGRAD_LIBSODIUM sodium 1.0.17 libsodium-dev sodium/version.h
                        SODIUM_VERSION_STRING)  # sodium_sub
  find_library(FUSEGRAD_GEOGRAPHICLIB NAMES GeographicLib Geographic)
  fusegrad_check(GeographicLib FUSEGRAD_GEOGRAPHICLIB "" 0 ${fusegrad_geographiclib_package})
endif()

if(FUSEGRAD_TESTS)
  fusegrad_find(GTest 1.11 "libgtest-dev libgmock-dev")  # ThrowsMessage
  fusegrad_find(nlohmann_json 3.2 nlohmann-json3-dev)  # The name of its target
endif()

if(fusegrad_packages)
  string(APPEND fusegrad_faults "On Debian or Ubuntu, install what is missing with\n"
                                "  sudo apt-get install${fusegrad_packages}\n")
endif()
if(fusegrad_too_old)
  string(APPEND fusegrad_faults "Install a newer release under /usr/local, or put its prefix in the environment "
                                "variable CMAKE_PREFIX_PATH. Then run this again.\n")
endif()
if(xsimd IN_LIST fusegrad_too_old)
  string(APPEND fusegrad_faults "Ubuntu 22.04 has only xsimd 7.6. These commands install the headers of a newer one:\n"
                                "  git clone --depth 1 --branch 13.2.0 https://github.com/xtensor-stack/xsimd\n"
                                "  cmake -S xsimd -B xsimd/build && sudo cmake --install xsimd/build\n")
endif()
if(fusegrad_faults)
  message(FATAL_ERROR "fusegrad cannot be built with the libraries that were found.\n${fusegrad_faults}")
endif()
