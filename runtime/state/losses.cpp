#include "state/losses.h"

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

void note_losses(const std::map<std::string, double>& metrics) {
  for (const auto& [name, value] : metrics) {
    if (name.find("loss") == std::string::npos && name.find("Loss") == std::string::npos) continue;
    auto& [mutex, losses, last_finite] = loss_record();
    const std::lock_guard lock(mutex);
    ++losses.count;
    if (std::isfinite(value)) {
      last_finite[name] = losses.count;
      losses.not_finite.erase(name);
    } else {
      losses.not_finite[name] = last_finite[name];
    }
  }
}

Losses reported_losses() {
  const std::lock_guard lock(loss_record().mutex);
  return loss_record().losses;
}

}  // namespace rankwise
