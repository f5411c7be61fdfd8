#include "rankwise/topology.h"

#include <cstdlib>

#include "rankwise/seeds.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using rankwise::Topology;
  constexpr int kWorldSize = 720'720;  // a multiple of every number up to 16
  Topology topology;
  try {
    topology = Topology::parse({reinterpret_cast<const char*>(data), size}, kWorldSize);
  } catch (const rankwise::ConfigError&) {
    return 0;
  }
  const int rank = static_cast<int>(size * 7919 % kWorldSize);
  if (Topology::parse(topology.to_string(), kWorldSize) != topology) std::abort();
  if (topology.rank_at(topology.coordinates(rank)) != rank) std::abort();
  for (const char* scheme : {"hash", "paddle", "megatron"}) derive_seeds(1, topology, rank, scheme);
  return 0;
}
