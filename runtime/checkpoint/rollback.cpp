#include "checkpoint/rollback.h"

#include <algorithm>

#include "base/environment.h"
#include "base/json_fields.h"
#include "protocol/variables.h"
#include "rankwise/process_state.h"

namespace rankwise::checkpoint {

Origin origin_of_this_process() {
  const std::optional<std::string> set = get_variable(protocol::kSet);
  return {set ? set->substr(0, set->find('/')) : get_variable(protocol::kLaunchId).value_or(""),
          ProcessState().attempt()};
}

Rollback Rollback::of_this_attempt() {
  Rollback rollback;
  rollback.launch_ = origin_of_this_process().launch;
  read_json(Json::parse(get_variable(protocol::kDivergences).value_or("[]")),
            rollback.divergences_);
  return rollback;
}

bool Rollback::admits(std::int64_t step, const Origin& origin, bool is_first) {
  const auto rules_it_out = [&](const protocol::Divergence& divergence) {
    return step >= divergence.unsound_from &&
           (origin.launch != launch_ || origin.attempt <= divergence.attempt);
  };
  if (std::ranges::none_of(divergences_, rules_it_out)) return true;
  has_passed_over_ = true;
  has_reached_the_first_ |= is_first;
  return false;
}

void Rollback::relax() {
  for (protocol::Divergence& divergence : divergences_) divergence.unsound_from = divergence.step;
}

}  // namespace rankwise::checkpoint
