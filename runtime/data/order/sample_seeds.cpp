#include "data/order/sample_seeds.h"

#include "data/order/mix.h"
#include "data/order/permutation.h"

namespace rankwise::data {
namespace {

constexpr std::uint64_t kSeedCount = std::uint64_t{1} << 32;

SampleSeeds derive(std::uint64_t key, std::uint64_t id) {
  key = combine(key, id / kSeedCount);
  SampleSeeds seeds{};
  for (std::size_t i = 0; i < seeds.size(); ++i) {
    seeds[i] = Permutation(kSeedCount, combine(key, i))(id % kSeedCount);
  }
  return seeds;
}

}  // namespace

SampleSeeds sample_seeds(std::uint64_t seed, std::uint64_t epoch, std::uint64_t index) {
  return derive(combine(combine(seed, epoch), 0), index);
}

SampleSeeds batch_seeds(std::uint64_t seed, std::uint64_t epoch,
                        std::span<const std::uint64_t> indices) {
  return derive(combine(combine(seed, epoch), 1), combine(indices));
}

}  // namespace rankwise::data
