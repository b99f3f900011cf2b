find_package(xsimd REQUIRED)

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
  add_library(${objects} OBJECT cpu/any_size.cpp)
  fusegrad_sees(${objects} kernels)
  target_link_libraries(${objects} PRIVATE xsimd)
  target_compile_definitions(${objects} PRIVATE FUSEGRAD_TABLE_FUNCTION=${objects})
  target_compile_options(${objects} PRIVATE ${set_FLAGS} -ffp-contract=fast -fno-math-errno -fno-gnu-unique)
  # GCC would turn loops over a few registers into calls to memset and memmove.
  target_compile_options(${objects} PRIVATE -fno-tree-loop-distribute-patterns)
  if(NOT FUSEGRAD_SANITIZE)
    target_compile_options(${objects} PRIVATE -O3)  # xsimd's AVX-512 does not compile unoptimised.
  endif()
  if(set_FIXED_SIZES)
    target_sources(${objects} PRIVATE cpu/fixed_costs.cpp cpu/fixed_steps.cpp cpu/fixed_tapes.cpp cpu/flat.cpp
                   cpu/unrolled.cpp)
    target_compile_definitions(${objects} PRIVATE FUSEGRAD_FIXED_SIZES)
    target_compile_options(${objects} PRIVATE -funroll-loops --param=max-unroll-times=4)  # 4% at a run-time d
  endif()

  add_custom_command(
    OUTPUT ${name}.o
    COMMAND ${CMAKE_LINKER} -r --force-group-allocation -o ${name}.o $<TARGET_OBJECTS:${objects}>
    COMMAND ${CMAKE_OBJCOPY} --keep-global-symbol=${objects} ${name}.o
    DEPENDS ${objects} $<TARGET_OBJECTS:${objects}>
    COMMAND_EXPAND_LISTS VERBATIM)
  target_sources(fusegrad_kernels PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
endfunction()

if(FUSEGRAD_SANITIZE OR FUSEGRAD_QUICK)
  add_instruction_set(baseline)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # Few x86 CPUs lack AVX2, so the baseline is not worth the build time of the fixed sizes.
  add_instruction_set(baseline FLAGS -march=x86-64)
  add_instruction_set(avx2 FIXED_SIZES FLAGS -march=x86-64-v3)
  # GCC 12 warns about its own AVX-512 intrinsics.
  add_instruction_set(avx512 FIXED_SIZES FLAGS -march=x86-64-v4 -Wno-uninitialized)
  target_compile_definitions(fusegrad_kernels INTERFACE FUSEGRAD_X86_KERNELS)
else()
  add_instruction_set(baseline FIXED_SIZES)
endif()
