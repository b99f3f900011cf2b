/// What the sanitizers need to be told. Each macro keeps its argument only in that sanitizer's build.
#pragma once

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#define FUSEGRAD_ASAN(...) __VA_ARGS__
#else
#define FUSEGRAD_ASAN(...)
#endif

#ifdef FUSEGRAD_THREAD_SANITIZER
#include <sanitizer/tsan_interface.h>
#define FUSEGRAD_TSAN(...) __VA_ARGS__
#else
#define FUSEGRAD_TSAN(...)
#endif
