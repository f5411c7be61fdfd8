#include "state/losses.h"

#include <algorithm>
#include <cmath>
#include <mutex>

#include "base/environment.h"
#include "base/strformat.h"
#include "protocol/report.h"
#include "protocol/variables.h"
#include "rankwise/error.h"
#include "state/heartbeat.h"

namespace rankwise {
namespace {

/// The reports of one loss since its last finite value.
struct Streak {
  std::optional<std::int64_t> finite_step;
  std::int64_t first_step = 0;
  std::int64_t reports = 0;
};

struct LossRecord {
  std::mutex mutex;
  Losses losses;
  std::map<std::string, std::uint64_t> last_finite;
  std::map<std::string, Streak> streaks;
};

// Never destroyed: other threads may report while the process exits.
LossRecord& loss_record() {
  static auto* const record = new LossRecord;
  return *record;
}

/// 0 for none.
std::int64_t streak_limit() {
  static const std::int64_t limit =
      parse_integer(protocol::kNonFiniteSteps,
                    get_variable(protocol::kNonFiniteSteps).value_or("0"), 0, INT32_MAX);
  return limit;
}

void extend(Streak& streak, const std::string& name, double value, std::int64_t step) {
  if (std::isfinite(value)) streak = {step};
  const bool is_placeholder = std::isinf(value) && !streak.finite_step && name != "loss";
  if (std::isfinite(value) || is_placeholder) return;
  if (streak.reports++ == 0) streak.first_step = step;
  if (streak.reports < streak_limit()) return;
  heartbeat::send_diverged(streak.first_step, streak.finite_step);
  throw Error(
      strformat("{} is {}, and has not been finite since step {}", name, value, streak.first_step));
}

}  // namespace

bool rolls_back() { return streak_limit() > 0; }

void note_losses(std::int64_t step, std::optional<std::int64_t> total_steps,
                 const std::map<std::string, double>& metrics) {
  auto& [mutex, losses, last_finite, streaks] = loss_record();
  const std::lock_guard lock(mutex);
  const std::uint64_t count_before = losses.count;
  bool has_finite = false, has_nan = false;
  for (const auto& [name, value] : metrics) {
    if (!protocol::is_loss(name)) continue;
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
  if (has_finite && !losses.has_gone_bad) losses.last_sound_step = rolls_back() ? step - 1 : step;
  if (total_steps) losses.total_steps = total_steps;
  for (const auto& [name, value] : metrics) {
    if (rolls_back() && protocol::is_loss(name)) extend(streaks[name], name, value, step);
  }
}

Losses reported_losses() {
  const std::lock_guard lock(loss_record().mutex);
  return loss_record().losses;
}

}  // namespace rankwise
