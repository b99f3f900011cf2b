add_library(fusegrad_shares STATIC)
fusegrad_add_together(fusegrad_shares shares -O2
  information.cpp io.cpp ring.cpp share_file.cpp sums.cpp)
add_library(fusegrad::shares ALIAS fusegrad_shares)
fusegrad_sees(fusegrad_shares host)
target_link_libraries(fusegrad_shares PUBLIC fusegrad PRIVATE ${FUSEGRAD_LIBSODIUM}
                      $<BUILD_INTERFACE:Boost::headers> $<BUILD_INTERFACE:fmt::fmt> $<INSTALL_INTERFACE:fmt>)
