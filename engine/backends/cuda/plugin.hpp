/// The boundary between the library and `libfusegrad_cuda.so`.
#pragma once

#include <cstddef>

#include "engine/backends/backend.hpp"

/// The plug-in's only export. Returns a back end that the caller owns, or null with the cause in
/// `error`. C++ types cross this boundary, so it refuses a library with another `build_id`.
extern "C" __attribute__((visibility("default"))) fusegrad::engine::Backend* fusegrad_open_cuda(
    const char* build_id, int device, char* error, std::size_t error_size);
