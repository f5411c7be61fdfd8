#include "protocol/budget.h"

#include <algorithm>

namespace rankwise::protocol {

bool is_fatal(FailureReason reason, std::optional<int> exit_code,
              const std::vector<int>& fatal_exit_codes) {
  // For these, the code comes from whoever ended the program, or means nothing.
  const bool is_own = reason != FailureReason::hang && reason != FailureReason::early_exit &&
                      reason != FailureReason::non_finite;
  return is_own && exit_code && std::ranges::count(fatal_exit_codes, *exit_code) > 0;
}

Charge charge_for(bool is_fatal, int restarts, int limit) {
  if (is_fatal) return Charge::fatal;
  return restarts < limit ? Charge::restart : Charge::exhausted;
}

}  // namespace rankwise::protocol
