#pragma once

#include "host/service/config.hpp"

namespace fusegrad::service {

/// Runs one shard of a node until SIGTERM or SIGINT, and logs to standard error. SIGHUP reads its targets
/// again. It must be called before the process has any other thread.
void serve(const Config& config, int shard);

}  // namespace fusegrad::service
