#include <initializer_list>
#include <limits>

#include "base/environment.h"
#include "base/strformat.h"
#include "protocol/variables.h"
#include "rankwise/seeds.h"

namespace rankwise {
namespace {

constexpr std::int64_t kMaxSeed = std::numeric_limits<std::uint32_t>::max();

// The rank's number among those that differ along `axes`, slowest first.
std::int64_t index_along(const Topology& topology, const Coordinates& place,
                         std::initializer_list<Axis> axes) {
  std::int64_t index = 0;
  for (const Axis axis : axes) index = index * topology.size(axis) + place[axis];
  return index;
}

// A Feistel network is a permutation whatever its round function, so no two values collide.
std::uint32_t permute(std::uint32_t key, std::uint32_t value) {
  constexpr std::uint64_t kFirstRoundStream = std::uint64_t{0x73656564} << 32;
  std::uint32_t left = value >> 16;
  std::uint32_t right = value & 0xffff;
  for (int round = 0; round < 8; ++round) {
    const std::uint32_t noise = Generator(key, kFirstRoundStream + round, right)() & 0xffff;
    left = std::exchange(right, left ^ noise);
  }
  return left << 16 | right;
}

Seeds hash_seeds(std::uint32_t seed, const Topology& topology, const Coordinates& place) {
  static_assert(Topology::kMaxWorldSize <= 1 << 29, "the top three bits name the stream");
  const auto derive = [&](std::uint32_t stream, std::initializer_list<Axis> axes) {
    return permute(seed,
                   stream << 29 | static_cast<std::uint32_t>(index_along(topology, place, axes)));
  };
  // Data is the slowest axis, so its size is in no index and new replicas change no seed.
  using enum Axis;
  return {.init_seed = derive(0, {pipeline}),
          .shard_seed = derive(1, {pipeline, tensor}),
          .global_seed = derive(2, {data, sharding, pipeline, context}),
          .random_seed = derive(3, {data, sharding, pipeline}),
          .local_seed = derive(4, {data, sharding, pipeline, context, tensor})};
}

std::uint32_t add(std::uint32_t seed, std::int64_t offset) {
  if (seed + offset > kMaxSeed) {
    throw ConfigError(strformat("this scheme adds {} to the seed {}, which passes the limit of {}",
                                offset, seed, kMaxSeed));
  }
  return static_cast<std::uint32_t>(seed + offset);
}

Seeds paddle_seeds(std::uint32_t seed, const Topology& topology, const Coordinates& place) {
  using enum Axis;
  const auto index = index_along(topology, place, {sharding, data, pipeline, context, tensor});
  const std::uint32_t global = add(seed, index - place.tensor);
  const std::uint32_t local = add(seed, topology.world_size() + index);
  return {.init_seed = global,
          .shard_seed = local,
          .global_seed = global,
          .random_seed = add(seed, std::int64_t{100} * place.pipeline),
          .local_seed = local};
}

Seeds megatron_seeds(std::uint32_t seed, const Coordinates& place) {
  const std::int64_t stage_offset = std::int64_t{100} * place.pipeline;
  const std::uint32_t stage = add(seed, stage_offset);
  const std::uint32_t shard = add(seed, stage_offset + 2718 + place.tensor);
  return {.init_seed = stage,
          .shard_seed = shard,
          .global_seed = stage,
          .random_seed = stage,
          .local_seed = shard};
}

}  // namespace

Seeds derive_seeds(std::uint32_t seed, const Topology& topology, int rank,
                   std::string_view scheme) {
  const Coordinates place = topology.coordinates(rank);
  if (scheme == "hash") return hash_seeds(seed, topology, place);
  if (scheme == "paddle") return paddle_seeds(seed, topology, place);
  if (scheme == "megatron") return megatron_seeds(seed, place);
  throw ConfigError(
      strformat("the seed scheme must be hash, paddle or megatron, got '{:.40}'", scheme));
}

std::uint32_t job_seed() {
  const auto text = get_variable(protocol::kSeed);
  return text ? static_cast<std::uint32_t>(parse_integer(protocol::kSeed, *text, 0, kMaxSeed)) : 0;
}

}  // namespace rankwise
