#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "rankwise/config.h"
#include "rankwise/generator.h"
#include "rankwise/topology.h"

/// Seeding. All but derive_seeds and job_seed act on this process's generators, which belong to one
/// thread at a time. Bad arguments throw ConfigError and change nothing.
namespace rankwise {

/// One rank's seeds. The comments hold for the scheme "hash".
struct Seeds {
  /// For building the model. Differs across pipeline stages.
  std::uint32_t init_seed = 0;
  /// For initialising tensor-parallel shards. Differs across pipeline and tensor.
  std::uint32_t shard_seed = 0;
  /// For dropout. Differs across every axis but tensor.
  std::uint32_t global_seed = 0;
  /// For sampling on the host. Differs across pipeline, data and sharding.
  std::uint32_t random_seed = 0;
  /// For dropout inside tensor-parallel regions. Differs on every rank.
  std::uint32_t local_seed = 0;

  bool operator==(const Seeds&) const = default;
};

/// `scheme` is "hash", or "paddle" or "megatron" for the numbers of those frameworks.
Seeds derive_seeds(std::uint32_t seed, const Topology& topology, int rank,
                   std::string_view scheme = "hash");

/// RANKWISE_SEED, else 0.
std::uint32_t job_seed();

struct SeedOptions {
  std::string scheme = "hash";
  /// By default, those of the ProcessState.
  std::optional<Topology> topology;
  std::optional<int> rank;
};

/// Seeds generator() so that replicas agree, and starts the named streams afresh. Talks to no other
/// rank. Without a seed it takes job_seed().
Seeds set_seed(std::optional<std::uint32_t> seed = {}, const SeedOptions& options = {});

/// Seeds generator() so that replicas differ. Call it once the model is built. It calls set_seed()
/// first if nothing has. A second call changes nothing; nor does any under the other schemes.
Seeds seed_per_rank();

/// This process's default generator, after set_seed() if nothing has called that. The reference
/// stays valid for good.
Generator& generator();

/// Adds a named stream beside the five that set_seed makes from the members of Seeds.
void add_rng_stream(std::string_view name, std::uint32_t seed);

/// While this lives, generator() draws from the named stream, which then keeps its place:
///
///     { auto scope = rng_state("local_seed"); dropout(x, generator()); }
///
/// Scopes nest. Inside one, seeding, saving and loading are errors.
class [[nodiscard]] RngScope {
 public:
  RngScope(const RngScope&) = delete;
  RngScope& operator=(const RngScope&) = delete;
  ~RngScope();

 private:
  friend RngScope rng_state(std::string_view name);
  explicit RngScope(std::string_view name);
};

RngScope rng_state(std::string_view name = "local_seed");

/// The places of generator() and of every stream on this rank, as versioned JSON.
Config rng_state_dict();
void load_rng_state_dict(const Config& state);

/// For resuming at another job size, when no saved state is this rank's: derives this rank's
/// generators afresh from the seed and scheme in `state`, which any rank may have saved. `step` is
/// mixed in, so that the run does not draw the numbers of its first steps again.
void reseed_after_resize(const Config& state, std::uint64_t step);

}  // namespace rankwise
