#include "random/tracker.h"

#include <array>
#include <utility>

#include "base/strformat.h"
#include "rankwise/process_state.h"

namespace rankwise {
namespace {

constexpr int kStateVersion = 1;
constexpr std::array<std::pair<const char*, std::uint32_t Seeds::*>, 5> kStandardStreams = {{
    {"init_seed", &Seeds::init_seed},
    {"shard_seed", &Seeds::shard_seed},
    {"global_seed", &Seeds::global_seed},
    {"random_seed", &Seeds::random_seed},
    {"local_seed", &Seeds::local_seed},
}};

Config encode(const Generator& generator) {
  return {{"seed", generator.seed()},
          {"stream", generator.stream()},
          {"position", generator.position()}};
}

Generator decode(const Config& saved) {
  return Generator(saved.get<std::uint64_t>("seed"), saved.get<std::uint64_t>("stream"),
                   saved.get<std::uint64_t>("position"));
}

void check_version(const Config& state) {
  if (!state.is_map() || !state.contains("version") || !state.contains("streams")) {
    throw ConfigError("this is not a generator state from rng_state_dict");
  }
  if (const int version = state.get<int>("version"); version != kStateVersion) {
    throw ConfigError(strformat("the generator state has version {}, and this release reads {}",
                                version, kStateVersion));
  }
}

}  // namespace

Tracker& Tracker::of_process() {
  static Tracker tracker;
  return tracker;
}

Seeds Tracker::set_seed(std::uint32_t seed, const SeedOptions& options) {
  const Seeds seeds = start(seed, options);
  program_seed_ = {seed, program_seed_.calls + 1};
  return seeds;
}

void Tracker::seed_by_default() {
  if (!seeding_) start(job_seed(), {});
}

Seeds Tracker::start(std::uint32_t seed, const SeedOptions& options) {
  check_outside_scope("set_seed");
  const Seeds seeds =
      derive_seeds(seed, options.topology ? *options.topology : ProcessState().topology(),
                   options.rank ? *options.rank : ProcessState().rank(), options.scheme);
  options_ = options;
  // The other schemes have no second step.
  seeding_ = {seed, options.scheme, seeds, options.scheme != "hash"};
  streams_.clear();
  for (const auto& [name, member] : kStandardStreams) streams_[name] = Generator(seeds.*member);
  current_ = Generator(framework_seed());
  return seeds;
}

Seeds Tracker::seed_per_rank() {
  check_outside_scope("seed_per_rank");
  seed_by_default();
  if (!std::exchange(seeding_->per_rank, true)) current_ = Generator(framework_seed());
  return seeding_->seeds;
}

std::uint32_t Tracker::framework_seed() const {
  return seeding_->per_rank ? seeding_->seeds.global_seed : seeding_->seeds.init_seed;
}

std::uint32_t Tracker::host_seed() const {
  return seeding_->per_rank ? seeding_->seeds.random_seed : seeding_->seeds.init_seed;
}

void Tracker::add(std::string_view name, std::uint32_t seed) {
  if (!seeding_) throw ConfigError("call set_seed before add_rng_stream");
  if (name.empty()) throw ConfigError("a random stream needs a name");
  if (!streams_.emplace(name, Generator(seed)).second) {
    throw ConfigError(strformat("there is already a random stream named '{:.80}'", name));
  }
}

void Tracker::enter(std::string_view name) {
  if (!seeding_) throw ConfigError("call set_seed before rng_state");
  const auto stream = streams_.find(name);
  if (stream == streams_.end()) {
    std::string names;
    for (const auto& entry : streams_) names += (names.empty() ? "" : ", ") + entry.first;
    throw ConfigError(strformat("no random stream is named '{:.80}'; there are {}", name, names));
  }
  resting_place() = current_;
  scopes_.push_back(&stream->second);
  current_ = resting_place();
}

void Tracker::leave() noexcept {
  if (scopes_.empty()) return;
  resting_place() = current_;
  scopes_.pop_back();
  current_ = resting_place();
}

Config Tracker::save() const {
  check_outside_scope("rng_state_dict");
  Config::Map streams;
  for (const auto& [name, generator] : streams_) streams[name] = encode(generator);
  Config state{{"version", kStateVersion}, {"default", encode(current_)}, {"streams", streams}};
  if (seeding_) {
    Config seeds;
    for (const auto& [name, member] : kStandardStreams) seeds.set(name, seeding_->seeds.*member);
    state.set("seed", seeding_->seed);
    state.set("scheme", seeding_->scheme);
    state.set("seeds", seeds);
    state.set("per_rank", seeding_->per_rank);
  }
  return state;
}

void Tracker::load(const Config& state) {
  check_outside_scope("load_rng_state_dict");
  check_version(state);
  Tracker loaded;
  loaded.options_ = options_;
  loaded.program_seed_ = program_seed_;
  loaded.current_ = decode(state["default"]);
  for (const auto& [name, saved] : state["streams"].map()) loaded.streams_[name] = decode(saved);
  if (state.contains("seed")) {
    loaded.seeding_ = {.seed = state.get<std::uint32_t>("seed"),
                       .scheme = state.get<std::string>("scheme"),
                       .per_rank = state.get<bool>("per_rank")};
    for (const auto& [name, member] : kStandardStreams) {
      loaded.seeding_->seeds.*member = state["seeds"].get<std::uint32_t>(name);
    }
  }
  *this = std::move(loaded);
}

bool Tracker::reseed(const Config& state, std::uint64_t step) {
  check_outside_scope("reseed_after_resize");
  check_version(state);
  if (!state.contains("seed")) return false;
  // 31 bits leave room for the schemes that add to a seed.
  const auto at_step = [&](std::uint64_t seed) { return Generator(seed).split(step)() >> 1; };
  const bool per_rank = state.get<bool>("per_rank");
  const Streams before = streams_;
  start(at_step(state.get<std::uint32_t>("seed")),
        {state.get<std::string>("scheme"), options_.topology, options_.rank});
  if (per_rank) seed_per_rank();
  // Only the program knows this rank's seeds for the streams that it added.
  for (const auto& [name, generator] : before) streams_.emplace(name, at_step(generator.seed()));
  return true;
}

void Tracker::check_outside_scope(std::string_view action) const {
  if (!scopes_.empty())
    throw ConfigError(strformat("{} cannot be called inside rng_state", action));
}

Generator& Tracker::resting_place() { return scopes_.empty() ? default_ : *scopes_.back(); }

}  // namespace rankwise
