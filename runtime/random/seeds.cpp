#include "rankwise/seeds.h"

#include "random/tracker.h"

namespace rankwise {

Seeds set_seed(std::optional<std::uint32_t> seed, const SeedOptions& options) {
  return Tracker::of_process().set_seed(seed ? *seed : job_seed(), options);
}

Seeds seed_per_rank() { return Tracker::of_process().seed_per_rank(); }

Generator& generator() {
  Tracker::of_process().seed_by_default();
  return Tracker::of_process().current();
}

void add_rng_stream(std::string_view name, std::uint32_t seed) {
  Tracker::of_process().add(name, seed);
}

RngScope::RngScope(std::string_view name) { Tracker::of_process().enter(name); }

RngScope::~RngScope() { Tracker::of_process().leave(); }

RngScope rng_state(std::string_view name) { return RngScope(name); }

Config rng_state_dict() { return Tracker::of_process().save(); }

void load_rng_state_dict(const Config& state) { Tracker::of_process().load(state); }

void reseed_after_resize(const Config& state, std::uint64_t step) {
  Tracker::of_process().reseed(state, step);
}

}  // namespace rankwise
