add_library(fusegrad_engine STATIC backends/cuda/loader.cpp)
# What checks a call, what every run goes through, and what goes over its items.
fusegrad_add_together(fusegrad_engine calls -O1
  api/catalogue.cpp api/context.cpp api/cost.cpp api/replay.cpp api/run_on_variables.cpp
  api/sensors.cpp api/short_calls.cpp api/variables.cpp
  compiler/differentiate.cpp compiler/graph.cpp compiler/mistakes.cpp compiler/operators.cpp
  compiler/model.cpp compiler/parser.cpp compiler/program.cpp compiler/sensor_frame.cpp
  plan/check.cpp plan/check_motion.cpp plan/models.cpp plan/motion_layout.cpp plan/plan.cpp plan/pose_lookup.cpp
  plan/preprocessing.cpp plan/state_space.cpp plan/step.cpp
  execute/pairs.cpp execute/rotations.cpp execute/run_steps.cpp execute/track_job.cpp
  memory/variables.cpp)
fusegrad_add_together(fusegrad_engine runs "-O2;-fno-semantic-interposition;${FUSEGRAD_QUICK_COPIES}"
  api/runtime.cpp api/typed_inputs.cpp api/typed_run.cpp plan/refit.cpp
  execute/chunks.cpp execute/dispatch.cpp execute/executor.cpp execute/operands.cpp execute/pieces.cpp
  execute/reduction_blocks.cpp execute/router.cpp execute/settings.cpp memory/arena.cpp memory/process.cpp memory/workspace.cpp)
fusegrad_add_together(fusegrad_engine items "-O2;-fno-semantic-interposition;-fvect-cost-model=dynamic;${FUSEGRAD_QUICK_COPIES}"
  patterns/fold.cpp patterns/fold_plan.cpp patterns/map.cpp
  patterns/scatter.cpp patterns/subgroups.cpp patterns/scan.cpp api/resumable_filter.cpp
  backends/cpu/backend.cpp backends/cpu/instruction_sets.cpp backends/cpu/keys.cpp)
fusegrad_add_together(fusegrad_engine large "-O2;-fvect-cost-model=dynamic" backends/dense/drivers.cpp)
# The reference is not about speed, and optimising Eigen is slow.
fusegrad_add_together(fusegrad_engine reference -O1
  api/poses.cpp api/rotations.cpp backends/reference/autodiff.cpp backends/reference/frames.cpp backends/reference/motion.cpp
  backends/reference/conditioning.cpp backends/reference/track.cpp backends/reference/track_formulas.cpp
  backends/reference/backend.cpp backends/reference/costs.cpp backends/reference/fold.cpp
  backends/reference/group.cpp backends/reference/outliers.cpp backends/reference/interpret.cpp backends/reference/item.cpp
  backends/reference/maths.cpp backends/reference/model.cpp backends/reference/operations.cpp backends/reference/weights.cpp)
fusegrad_sees(fusegrad_engine engine kernels)
target_link_libraries(fusegrad_engine PRIVATE fusegrad_kernels TBB::tbb ${CMAKE_DL_LIBS}
                      $<BUILD_INTERFACE:Boost::headers> $<BUILD_INTERFACE:Eigen3::Eigen>)
set_source_files_properties(backends/cuda/loader.cpp PROPERTIES
                            COMPILE_DEFINITIONS FUSEGRAD_BUILD_ID="${FUSEGRAD_BUILD_ID}")
# A program looks for the plug-in in the install or the build that it was linked with. One that is to be
# installed itself has an INSTALL_RPATH, and is not tied to the build.
set(stays_in_build $<NOT:$<BOOL:$<TARGET_PROPERTY:INSTALL_RPATH>>>)
target_link_options(fusegrad_engine INTERFACE
                    "$<INSTALL_INTERFACE:LINKER:-rpath,$<INSTALL_PREFIX>/lib>"
                    "$<BUILD_INTERFACE:$<${stays_in_build}:LINKER:-rpath,${CMAKE_LIBRARY_OUTPUT_DIRECTORY}>>")

if(FUSEGRAD_HAS_CUDA)  # The emulated plug-ins share it.
  add_library(fusegrad_cublas STATIC backends/cuda/cublas.cpp)
  fusegrad_sees(fusegrad_cublas engine kernels)
  target_include_directories(fusegrad_cublas SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  target_link_libraries(fusegrad_cublas PRIVATE ${CMAKE_DL_LIBS})
endif()

if(FUSEGRAD_HAS_CUDA AND NOT FUSEGRAD_SANITIZE)
  include(${PROJECT_SOURCE_DIR}/cmake/nvrtc_headers.cmake)
  fusegrad_write_nvrtc_headers(${CMAKE_CURRENT_BINARY_DIR}/nvrtc_headers.inc)
  add_library(fusegrad_nvrtc STATIC backends/cuda/device/nvrtc.cpp)
  fusegrad_sees(fusegrad_nvrtc engine kernels)
  target_include_directories(fusegrad_nvrtc SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR} ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  string(REGEX MATCH "^[0-9]+" cuda_major ${CMAKE_CUDA_COMPILER_VERSION})
  target_compile_definitions(fusegrad_nvrtc PRIVATE FUSEGRAD_CUDA_MAJOR="${cuda_major}")
  target_link_libraries(fusegrad_nvrtc PRIVATE ${CMAKE_DL_LIBS})

  fusegrad_add_plugin(fusegrad_cuda ${CMAKE_CURRENT_SOURCE_DIR}/backends/cuda/device ${FUSEGRAD_PLUGIN_SOURCES})
  target_link_libraries(fusegrad_cuda PRIVATE fusegrad_nvrtc)
  # What bench/gpu/tune needs to build it without CMake
  string(REPLACE ${PROJECT_SOURCE_DIR}/ "" files "${FUSEGRAD_PLUGIN_SOURCES};engine/backends/cuda/cublas.cpp;engine/backends/cuda/device/nvrtc.cpp")
  list(JOIN files " " files)
  file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/plugin.txt "${FUSEGRAD_BUILD_ID}\n${files}\n")
  target_compile_options(fusegrad_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-Xptxas=-v>)
  if(NOT FUSEGRAD_ALL_CPUS)  # Which is for a build that will move
    execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader OUTPUT_VARIABLE cards ERROR_QUIET)
    string(REPLACE "." "" cards "${cards}")
    string(REGEX MATCHALL "[^\n]+" cards "${cards}")
    execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE known)
    string(REGEX MATCHALL "[0-9]+" known "${known}")
    list(JOIN known "|" known)
    list(FILTER cards INCLUDE REGEX "^(${known})$")
    list(REMOVE_DUPLICATES cards)
  endif()
  if(NOT CMAKE_CUDA_ARCHITECTURES AND cards)
    set_property(TARGET fusegrad_cuda PROPERTY CUDA_ARCHITECTURES ${cards})
  elseif(NOT CMAKE_CUDA_ARCHITECTURES)
    # Machine code for Ampere and Hopper, and PTX that the driver compiles for any card from Turing on. Only the fixed
    # sizes gain from Ampere's asynchronous copies, so only they take a second pass of the compiler.
    set(cuda_sources ${FUSEGRAD_PLUGIN_SOURCES})
    list(FILTER cuda_sources INCLUDE REGEX "\\.cu$")
    set_property(SOURCE ${cuda_sources} PROPERTY COMPILE_OPTIONS "-gencode=arch=compute_75,code=[compute_75,sm_80,sm_90]")
    set_property(SOURCE ${PROJECT_SOURCE_DIR}/kernels/cuda/fixed_sizes.cu ${PROJECT_SOURCE_DIR}/kernels/cuda/trips.cu
                 PROPERTY COMPILE_OPTIONS
                 -gencode=arch=compute_75,code=compute_75 "-gencode=arch=compute_80,code=[sm_80,sm_90]")
  endif()
  set_property(TARGET fusegrad_cuda PROPERTY CUDA_COMPILER_LAUNCHER
               ${PROJECT_SOURCE_DIR}/cmake/report-registers ${PROJECT_BINARY_DIR}/registers
               ${CMAKE_CUDA_COMPILER_LAUNCHER})
endif()
