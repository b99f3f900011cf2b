find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_DIR OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind 3.1 CONFIG REQUIRED)

if(FUSEGRAD_SANITIZE)
  set(keep_symbols NOSTRIP)  # For the reports
endif()
nanobind_add_module(fusegrad_python NOMINSIZE NB_SUPPRESS_WARNINGS ${keep_symbols}
  array_loops.cpp client.cpp communicators.cpp context.cpp costs.cpp fleets.cpp gil.cpp jobs.cpp keywords.cpp
  module.cpp node.cpp plan.cpp records.cpp runtime.cpp shares.cpp small_cost.cpp sources.cpp tables.cpp tracker.cpp)
fusegrad_sees(fusegrad_python host)
target_compile_definitions(fusegrad_python PRIVATE FUSEGRAD_VERSION="${PROJECT_VERSION}")
target_link_libraries(fusegrad_python PRIVATE fusegrad_options fusegrad_mqtt fusegrad_shares)
target_compile_options(fusegrad_python PRIVATE -O1)  # Quicker to build. Only three files have loops over arrays.
set_source_files_properties(array_loops.cpp jobs.cpp plan.cpp PROPERTIES COMPILE_OPTIONS -O3)
target_compile_options(nanobind-static PRIVATE -w -O1)

# The package as it is tested: PYTHONPATH=build/python.
set(staged ${PROJECT_BINARY_DIR}/python)
set_target_properties(fusegrad_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${staged}/fusegrad)
file(MAKE_DIRECTORY ${staged}/fusegrad)
file(GLOB_RECURSE links ${staged}/*.py ${staged}/*.pyi)
foreach(link IN LISTS links)
  if(IS_SYMLINK ${link})
    file(REMOVE ${link})  # The link's source may be gone.
  endif()
endforeach()
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py *.typed)
foreach(source IN LISTS sources)
  get_filename_component(folder ${staged}/${source} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${source} ${staged}/${source} SYMBOLIC)
endforeach()

# The module is imported outside its package, which would need NumPy in a wheel's build.
nanobind_add_stub(fusegrad_python_stub MODULE _core OUTPUT ${staged}/fusegrad/_core.pyi INCLUDE_PRIVATE
                  PYTHON_PATH ${staged}/fusegrad DEPENDS fusegrad_python)

# The wheel, which has the command and the plug-in inside the package.
if(SKBUILD)
  set_target_properties(fusegrad_python PROPERTIES INSTALL_RPATH $ORIGIN/lib)
  install(TARGETS fusegrad_python DESTINATION fusegrad)
  install(FILES ${staged}/fusegrad/_core.pyi DESTINATION fusegrad)
  install(TARGETS fusegrad_cli DESTINATION fusegrad/bin)
  install(FILES _fusegrad_launcher.py DESTINATION .)
  if(TARGET fusegrad_cuda)
    install(TARGETS fusegrad_cuda DESTINATION fusegrad/lib)
  endif()
endif()
