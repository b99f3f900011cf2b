# A toolchain file for 64-bit ARM, with Debian's cross compiler. Tests run under qemu.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64)

# These are only headers, but Debian keeps their CMake files with the host's libraries.
set(Boost_INCLUDE_DIR /usr/include CACHE PATH "")
file(GLOB xsimd_of_the_host /usr/lib/*/cmake/xsimd)
set(xsimd_DIR ${xsimd_of_the_host} CACHE PATH "")
