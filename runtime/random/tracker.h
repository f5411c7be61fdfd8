#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rankwise/seeds.h"

namespace rankwise {

/// The default generator and the named streams of one process; seeds.h describes the operations.
/// Python's generators follow what this decides.
class Tracker {
 public:
  using Streams = std::map<std::string, Generator, std::less<>>;

  /// What the program last gave to set_seed. Loading and reseeding leave it alone.
  struct ProgramSeed {
    std::uint32_t seed = 0;
    std::uint64_t calls = 0;
  };

  static Tracker& of_process();

  Seeds set_seed(std::uint32_t seed, const SeedOptions& options);
  /// For a program that draws without having called set_seed.
  void seed_by_default();
  Seeds seed_per_rank();
  void add(std::string_view name, std::uint32_t seed);

  void enter(std::string_view name);
  void leave() noexcept;

  Config save() const;
  void load(const Config& state);
  /// False if `state` was saved without a seed, which leaves nothing to derive from.
  bool reseed(const Config& state, std::uint64_t step);

  bool is_seeded() const { return seeding_.has_value(); }
  const ProgramSeed& program_seed() const { return program_seed_; }
  Generator& current() { return current_; }
  const Streams& streams() const { return streams_; }
  /// What a framework's generator and the language's own start from, once seeded.
  std::uint32_t framework_seed() const;
  std::uint32_t host_seed() const;

 private:
  struct Seeding {
    std::uint32_t seed = 0;
    std::string scheme;
    Seeds seeds;
    bool per_rank = false;
  };

  Seeds start(std::uint32_t seed, const SeedOptions& options);
  void check_outside_scope(std::string_view action) const;
  Generator& resting_place();

  std::optional<Seeding> seeding_;
  ProgramSeed program_seed_;
  SeedOptions options_;
  Generator current_;
  // Where the default generator waits while a scope is open.
  Generator default_;
  Streams streams_;
  std::vector<Generator*> scopes_;
};

}  // namespace rankwise
