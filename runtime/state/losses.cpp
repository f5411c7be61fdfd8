#include "state/losses.h"

#include <algorithm>
#include <cmath>
#include <mutex>

namespace rankwise {
namespace {

struct LossRecord {
  std::mutex mutex;
  Losses losses;
  std::map<std::string, std::uint64_t> last_finite;
};

// Never destroyed: other threads may report while the process exits.
LossRecord& loss_record() {
  static auto* const record = new LossRecord;
  return *record;
}

}  // namespace

void note_losses(std::int64_t step, std::optional<std::int64_t> total_steps,
                 const std::map<std::string, double>& metrics) {
  auto& [mutex, losses, last_finite] = loss_record();
  const std::lock_guard lock(mutex);
  const std::uint64_t count_before = losses.count;
  bool has_finite = false, has_nan = false;
  for (const auto& [name, value] : metrics) {
    if (name.find("loss") == std::string::npos && name.find("Loss") == std::string::npos) continue;
    ++losses.count;
    has_nan |= std::isnan(value);
    if (std::isfinite(value)) {
      has_finite = true;
      last_finite[name] = losses.count;
      losses.not_finite.erase(name);
    } else {
      losses.not_finite[name] = last_finite[name];
    }
  }
  // One that has always been infinite is a placeholder, as a best loss is at first.
  const auto was_finite = [](const auto& entry) { return entry.second > 0; };
  if (losses.count > count_before)
    losses.has_gone_bad = has_nan || std::ranges::any_of(losses.not_finite, was_finite);
  if (has_finite && !losses.has_gone_bad) losses.last_sound_step = step;
  if (total_steps) losses.total_steps = total_steps;
}

Losses reported_losses() {
  const std::lock_guard lock(loss_record().mutex);
  return loss_record().losses;
}

}  // namespace rankwise
