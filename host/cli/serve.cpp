#include <memory>
#include <stdexcept>

#include "host/cli/command.hpp"
#include "host/service/config.hpp"

namespace fusegrad::cli {
namespace {

struct ServeOptions {
  std::string config;
  int shard = 0;
  bool has_shard = false;
};

ExitCode serve(const ServeOptions& options) {
  const service::Config config = service::read_config(options.config);
  const int shards = config.node.shards;
  if (options.shard < 0 || options.shard >= shards || (shards > 1 && !options.has_shard))
    throw std::invalid_argument("for this file --shard must be from 0 to " + std::to_string(shards - 1));
  service::serve(config, options.shard);
  return kDone;
}

}  // namespace

Command serve_command() {
  const auto options = std::make_shared<ServeOptions>();
  return {.name = "serve",
          .summary = "Run a loss node on an MQTT broker",
          .examples = {"fusegrad serve --config node.toml"},
          .reference = "SIGHUP reads the targets again. SIGTERM finishes the step and exits.\n",
          .flags = {{"--config", &options->config, "The node's TOML file"},
                    {"--shard", &options->shard, "Which one to run, from 0, if the file has shards",
                     [options] { options->has_shard = true; }}},
          .required = {"--config"},
          .run = [options] { return serve(*options); }};
}

}  // namespace fusegrad::cli
