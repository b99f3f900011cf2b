/// Which level of x86-64 this CPU runs. Unlike xsimd's detection, the compiler's also asks whether the
/// operating system saves the wide registers. The levels are spelt out, since GCC 11 does not know their
/// names.
#pragma once

namespace fusegrad::engine {

#ifdef __x86_64__
inline bool runs_v3() {
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi") &&
         __builtin_cpu_supports("bmi2");
}

inline bool runs_v4() {
  return runs_v3() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
         __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512dq") &&
         __builtin_cpu_supports("avx512vl");
}
#endif

}  // namespace fusegrad::engine
