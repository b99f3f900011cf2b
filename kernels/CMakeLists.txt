add_library(fusegrad_kernels STATIC)
set_target_properties(fusegrad_kernels PROPERTIES LINKER_LANGUAGE CXX)

# Compiles the CPU kernels for one instruction set.
#
# Inline functions have the same symbol in every set, and the linker would keep any one of them: AVX-512
# code could then run on a CPU without it. So each set is linked by itself first, and all its symbols
# but the table function are made local.
function(add_instruction_set name)
  cmake_parse_arguments(PARSE_ARGV 1 set "FIXED_SIZES" "" "FLAGS")
  set(objects fusegrad_kernels_${name})
  add_library(${objects} OBJECT cpu/any_size.cpp cpu/dense.cpp cpu/resume.cpp)
  fusegrad_sees(${objects} kernels)
  target_link_libraries(${objects} PRIVATE xsimd Eigen3::Eigen)
  target_compile_definitions(${objects} PRIVATE FUSEGRAD_TABLE_FUNCTION=${objects})
  target_compile_options(${objects} PRIVATE ${set_FLAGS} -ffp-contract=fast -fno-math-errno -fno-gnu-unique)
  # GCC would turn loops over a few registers into calls to memset and memmove.
  target_compile_options(${objects} PRIVATE -fno-tree-loop-distribute-patterns ${FUSEGRAD_QUICK_COPIES})
  if(set_FIXED_SIZES)
    target_sources(${objects} PRIVATE cpu/conversions.cpp cpu/fixed_sizes.cpp cpu/flat.cpp cpu/medium.cpp cpu/tracks.cpp cpu/unrolled.cpp)
    target_compile_definitions(${objects} PRIVATE FUSEGRAD_FIXED_SIZES)
    target_compile_options(${objects} PRIVATE -funroll-loops --param=max-unroll-times=4)  # For a run-time d
  endif()

  add_custom_command(
    OUTPUT ${name}.o
    COMMAND ${CMAKE_LINKER} -r --force-group-allocation -o ${name}.o $<TARGET_OBJECTS:${objects}>
    COMMAND ${CMAKE_OBJCOPY} --keep-global-symbol=${objects} ${name}.o
    DEPENDS ${objects} $<TARGET_OBJECTS:${objects}>
    COMMAND_EXPAND_LISTS VERBATIM)
  target_sources(fusegrad_kernels PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
endfunction()

# GCC 12 warns about Eigen's use of its AVX-512 intrinsics.
set_source_files_properties(cpu/dense.cpp PROPERTIES COMPILE_OPTIONS -Wno-maybe-uninitialized)

# These are straight lines of vector code, which some of GCC's passes take long over and do not improve.
set_source_files_properties(cpu/conversions.cpp cpu/fixed_sizes.cpp cpu/flat.cpp cpu/resume.cpp cpu/tracks.cpp cpu/unrolled.cpp PROPERTIES COMPILE_OPTIONS
  "--param=max-combine-insns=2;--param=sccvn-max-alias-queries-per-access=200;-fno-tree-pre;-fno-gcse;-fno-schedule-insns2;-fno-unroll-loops")
# Interleaving the chains of products gains 5% in the smallest kernels.
set_property(SOURCE cpu/flat.cpp cpu/tracks.cpp APPEND PROPERTY COMPILE_OPTIONS -fschedule-insns -fsched-pressure)
# Moving a product into a branch changes which sums it is fused with. Kernels that share a formula must give the same bits.
set_property(SOURCE cpu/flat.cpp APPEND PROPERTY COMPILE_OPTIONS -fno-tree-sink)
# A track's state goes past many rare branches. Searching across them saves a lone track 3% in loads.
set_property(SOURCE cpu/tracks.cpp APPEND PROPERTY COMPILE_OPTIONS -ftree-pre --param=sccvn-max-alias-queries-per-access=1000)

# Whether to build for a level of x86-64: if it is the best that this machine runs, or all are asked for.
function(wants_level level result)
  set(${result} ${FUSEGRAD_ALL_CPUS} PARENT_SCOPE)
  if(NOT FUSEGRAD_ALL_CPUS AND NOT CMAKE_CROSSCOMPILING)
    include(CheckCXXSourceRuns)
    check_cxx_source_runs("#include \"${PROJECT_SOURCE_DIR}/engine/backends/cpu/x86_levels.hpp\"
                           int main() { return !fusegrad::engine::runs_${level}(); }" FUSEGRAD_RUNS_${level})
    set(${result} ${FUSEGRAD_RUNS_${level}} PARENT_SCOPE)
  endif()
endfunction()

# Each set names its optimisation, since xsimd's AVX-512 does not compile without any.
if(FUSEGRAD_SANITIZE)
  add_instruction_set(baseline)
elseif(FUSEGRAD_QUICK)
  add_instruction_set(baseline FLAGS -O2)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  wants_level(v3 avx2)
  wants_level(v4 avx512)
  if(avx512)
    # GCC 12 warns about its own AVX-512 intrinsics.
    add_instruction_set(avx512 FIXED_SIZES FLAGS -O2 -march=x86-64-v4 -Wno-uninitialized)
    target_compile_definitions(fusegrad_kernels INTERFACE FUSEGRAD_AVX512_KERNELS)
  endif()
  if(FUSEGRAD_ALL_CPUS OR (avx2 AND NOT avx512))
    add_instruction_set(avx2 FIXED_SIZES FLAGS -O2 -march=x86-64-v3)
    target_compile_definitions(fusegrad_kernels INTERFACE FUSEGRAD_AVX2_KERNELS)
  endif()
  # Few x86 CPUs lack AVX2, so the baseline is not worth the build time of the fixed sizes. Where it is only a
  # fallback, in case the build is moved to an older machine, it is not worth much optimising either.
  if(avx2 AND NOT FUSEGRAD_ALL_CPUS)
    add_instruction_set(baseline FLAGS -O1 -march=x86-64)
  else()
    add_instruction_set(baseline FLAGS -O2 -march=x86-64)
  endif()
else()
  add_instruction_set(baseline FIXED_SIZES FLAGS -O2)
endif()
