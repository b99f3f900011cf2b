add_library(fusegrad_mqtt STATIC)
fusegrad_add_together(fusegrad_mqtt mqtt -O2
  client.cpp communicator.cpp connection.cpp frame.cpp payloads.cpp)
add_library(fusegrad::mqtt ALIAS fusegrad_mqtt)
fusegrad_sees(fusegrad_mqtt host)
target_link_libraries(fusegrad_mqtt PUBLIC fusegrad PRIVATE fusegrad_wire ${FUSEGRAD_LIBMOSQUITTO})
