#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "rankwise/config.h"

/// The seeds of loaders that were given none.
///
/// They come from a series, which starts afresh whenever the program seeds itself. Its first seed
/// is the program's. Later ones are hashes of that, of the loader's kind, and of how many of that
/// kind came before. A loader takes its seed at first use, so one that a single rank builds, or
/// uses for other data, does not shift those that ranks must agree on.
namespace rankwise::data {

class SeedSeries;
struct SeedTicket;

class LoaderSeed {
 public:
  /// `kind` is equal for loaders over the same data. One that `splits` shares its steps with the
  /// other replicas.
  LoaderSeed(std::optional<std::uint64_t> given, std::uint64_t kind, bool splits);

  /// For an iteration that lasts as long as `loop`. If that turns out to be only a look, which one
  /// rank may take alone, the seed can go to the next loader instead.
  std::uint64_t borrow(const std::shared_ptr<void>& loop);
  /// The same seed, which no other loader can then get.
  std::uint64_t keep();
  void adopt(std::uint64_t seed);

 private:
  SeedTicket& ticket();

  std::uint64_t kind_;
  bool splits_;
  std::shared_ptr<SeedSeries> series_;
  /// Until then it follows the latest series, for programs that seed after building their loaders.
  bool is_bound_ = false;
  std::shared_ptr<SeedTicket> ticket_;
};

/// What a lone process follows if it has no other seed: torch's, and how often it has been set.
void set_framework_seed(std::uint64_t seed, std::uint64_t calls);

/// How far the series has come, so that a resumed run's new loaders get the seeds that they would.
Config save_seed_series();
void restore_seed_series(const Config& saved);

}  // namespace rankwise::data
