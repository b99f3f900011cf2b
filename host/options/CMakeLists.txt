add_library(fusegrad_options STATIC)
fusegrad_add_together(fusegrad_options options -O1 options.cpp setup.cpp table.cpp)
fusegrad_sees(fusegrad_options host)
target_link_libraries(fusegrad_options PUBLIC fusegrad_io)
