# Gives fusegrad::fusegrad, and fusegrad::mqtt and fusegrad::shares if they were built. Only a program that
# links one of the last two needs its libraries.
include(CMakeFindDependencyMacro)
find_dependency(TBB)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/targets.cmake)
