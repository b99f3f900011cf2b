# pip cannot install system libraries, so a wheel's build starts by naming all that are missing.
set(missing "")
foreach(pair IN ITEMS
        boost/version.hpp=libboost-dev eigen3/Eigen/Core=libeigen3-dev xsimd/xsimd.hpp=libxsimd-dev
        oneapi/tbb.h=libtbb-dev CLI/CLI.hpp=libcli11-dev fmt/format.h=libfmt-dev csv.h=libcsv-dev
        simdjson.h=libsimdjson-dev sodium.h=libsodium-dev mosquitto.h=libmosquitto-dev
        toml++/toml.h=libtomlplusplus-dev spdlog/spdlog.h=libspdlog-dev prometheus/registry.h=prometheus-cpp-dev
        LBFGS.h=liblbfgspp-dev GeographicLib/LocalCartesian.hpp=${fusegrad_geographiclib_package}
        zlib.h=zlib1g-dev)
  string(REPLACE = ";" pair ${pair})
  list(POP_FRONT pair header package)
  unset(folder)
  find_path(folder ${header} NO_CACHE)
  if(NOT folder)
    string(APPEND missing " ${package}")
  endif()
endforeach()

find_package(PkgConfig QUIET)
if(NOT PKG_CONFIG_FOUND)
  string(APPEND missing " pkg-config")
endif()
find_package(Python QUIET COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  string(APPEND missing " python3-dev")
endif()

if(missing)
  message(FATAL_ERROR "fusegrad needs system libraries that are missing. On Debian or Ubuntu, install them with\n"
                      "  sudo apt-get install${missing}\n")
endif()
