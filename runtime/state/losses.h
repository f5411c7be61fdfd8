#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

/// What this rank has reported of its losses: the metrics with "loss" in their name. Thread-safe.
namespace rankwise {

/// Throws Error once one has not been finite for `restart.nonFiniteSteps` reports.
void note_losses(std::int64_t step, std::optional<std::int64_t> total_steps,
                 const std::map<std::string, double>& metrics);

struct Losses {
  /// How many values have been noted.
  std::uint64_t count = 0;
  /// Those whose last value is not finite, each with the `count` at its last finite one.
  std::map<std::string, std::uint64_t> not_finite;
  /// Of the last report that had a finite loss, while no other had gone bad. In a job that rolls
  /// back it is the step before, since a loss is computed before its step changes the weights.
  std::optional<std::int64_t> last_sound_step;
  /// The last report with a loss was not such a one.
  bool has_gone_bad = false;
  std::optional<std::int64_t> total_steps;
};
Losses reported_losses();

/// Whether `restart.nonFiniteSteps` is set.
bool rolls_back();

}  // namespace rankwise
