#include <boost/crc.hpp>

#include "fusegrad/messages.hpp"

namespace fusegrad {

int shard_of(std::string_view object, int shards) {
  if (shards <= 1) return 0;
  boost::crc_32_type crc;
  crc.process_bytes(object.data(), object.size());
  return static_cast<int>(crc.checksum() % shards);
}

Id shard_id(const Id& node, int shard, int shards) {
  return shards > 1 ? node + '.' + std::to_string(shard) : node;
}

}  // namespace fusegrad
