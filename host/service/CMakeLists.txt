add_library(fusegrad_service STATIC)
fusegrad_add_together(fusegrad_service service -O0 config.cpp serve.cpp)
fusegrad_add_together(fusegrad_service metrics -O2 metrics.cpp)  # The metrics look at every reply.
fusegrad_sees(fusegrad_service host)
target_link_libraries(fusegrad_service PUBLIC fusegrad_options fusegrad_mqtt
                      PRIVATE fusegrad_wire prometheus-cpp::pull spdlog::spdlog tomlplusplus::tomlplusplus)
