#include "host/service/serve.hpp"

#include <memory>
#include <stdexcept>

#include "host/cli/commands.hpp"

namespace fusegrad::cli {
namespace {

struct ServeOptions {
  std::string config;
  int shard = 0;
};

Command::Run declare_serve(Flags& flags) {
  const auto options = std::make_shared<ServeOptions>();
  flags.add("--config", &options->config, "The node's TOML file").required();
  const Flag shard =
      flags.add("--shard", &options->shard, "Which one to run, from 0, if the file has shards");
  return [options, shard] {
    const service::Config config = service::read_config(options->config);
    const int shards = config.node.shards;
    if (options->shard < 0 || options->shard >= shards || (shards > 1 && !shard.given())) {
      throw std::invalid_argument("for this file --shard must be from 0 to " + std::to_string(shards - 1));
    }
    service::serve(config, options->shard);
    return kDone;
  };
}

}  // namespace

Command serve_command() {
  return {.name = "serve",
          .summary = "Run a loss node on an MQTT broker",
          .examples = {"fusegrad serve --config node.toml"},
          .reference = "SIGHUP reads the targets again. SIGTERM finishes the step and exits.\n",
          .declare = declare_serve};
}

}  // namespace fusegrad::cli
