find_package(Boost REQUIRED)
find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_package(TBB REQUIRED)

# By itself, since the emulator answers vendor calls with it too.
add_library(fusegrad_dense STATIC backends/dense/eigen.cpp)
fusegrad_sees(fusegrad_dense engine)
target_link_libraries(fusegrad_dense PRIVATE $<BUILD_INTERFACE:Eigen3::Eigen>)

add_library(fusegrad_engine STATIC
  backend.cpp catalogue.cpp chunks.cpp context.cpp cost.cpp router.cpp run.cpp runtime.cpp sensors.cpp
  shapes.cpp variables.cpp workspace.cpp
  compiler/differentiate.cpp compiler/graph.cpp compiler/mistakes.cpp compiler/operators.cpp
  compiler/parser.cpp compiler/program.cpp
  backends/fold_plan.cpp backends/staged.cpp
  backends/cpu/backend.cpp backends/cpu/instruction_sets.cpp backends/cpu/keys.cpp
  backends/cuda/loader.cpp backends/dense/drivers.cpp
  backends/reference/backend.cpp backends/reference/costs.cpp backends/reference/group.cpp
  backends/reference/interpret.cpp backends/reference/screen.cpp backends/reference/weights.cpp)
fusegrad_sees(fusegrad_engine engine kernels)
target_link_libraries(fusegrad_engine PRIVATE fusegrad_kernels fusegrad_dense TBB::tbb ${CMAKE_DL_LIBS}
                      $<BUILD_INTERFACE:Boost::headers> $<BUILD_INTERFACE:Eigen3::Eigen>)
# The reference is not about speed, and optimising Eigen is slow.
file(GLOB reference_sources backends/reference/*.cpp)
set_source_files_properties(${reference_sources} PROPERTIES COMPILE_OPTIONS -O1)
set_source_files_properties(backends/cuda/loader.cpp PROPERTIES
                            COMPILE_DEFINITIONS FUSEGRAD_BUILD_ID="${FUSEGRAD_BUILD_ID}")
# A program looks for the plug-in in the install or the build that it was linked with. One that is to be
# installed itself has an INSTALL_RPATH, and is not tied to the build.
set(stays_in_build $<NOT:$<BOOL:$<TARGET_PROPERTY:INSTALL_RPATH>>>)
target_link_options(fusegrad_engine INTERFACE
                    "$<INSTALL_INTERFACE:LINKER:-rpath,$<INSTALL_PREFIX>/lib>"
                    "$<BUILD_INTERFACE:$<${stays_in_build}:LINKER:-rpath,${CMAKE_LIBRARY_OUTPUT_DIRECTORY}>>")

if(FUSEGRAD_HAS_CUDA AND NOT FUSEGRAD_SANITIZE)
  fusegrad_add_plugin(fusegrad_cuda ${CMAKE_CURRENT_SOURCE_DIR}/backends/cuda/device ${FUSEGRAD_FIXED_SIZES_SOURCE})
  target_compile_options(fusegrad_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-Xptxas=-v>)
  if(NOT CMAKE_CUDA_ARCHITECTURES)
    # Machine code for Hopper, and PTX that the driver compiles for any card from Turing on. Only the fixed sizes
    # gain from Hopper's own instructions, so only they take a second pass of the compiler.
    set(turing -gencode=arch=compute_75,code=compute_75)
    set(cuda_sources ${FUSEGRAD_PLUGIN_SOURCES})
    list(FILTER cuda_sources INCLUDE REGEX "\\.cu$")
    set_property(SOURCE ${cuda_sources} PROPERTY COMPILE_OPTIONS ${turing} -gencode=arch=compute_75,code=sm_90)
    set_property(SOURCE ${FUSEGRAD_FIXED_SIZES_SOURCE} PROPERTY COMPILE_OPTIONS ${turing} -gencode=arch=compute_90,code=sm_90)
  endif()
  set_property(TARGET fusegrad_cuda PROPERTY CUDA_COMPILER_LAUNCHER
               ${PROJECT_SOURCE_DIR}/cmake/report-registers ${PROJECT_BINARY_DIR}/registers
               ${CMAKE_CUDA_COMPILER_LAUNCHER})
endif()
