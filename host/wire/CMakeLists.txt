add_library(fusegrad_wire STATIC)
fusegrad_add_together(fusegrad_wire wire -O2
  json.cpp json_reader.cpp json_writer.cpp)
fusegrad_sees(fusegrad_wire host)
target_link_libraries(fusegrad_wire PUBLIC fusegrad PRIVATE $<BUILD_INTERFACE:simdjson::simdjson> $<INSTALL_INTERFACE:simdjson>)
