#include "agent/coordinator/blame.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace rankwise::agent {
namespace {

/// Strongest first.
enum class Suspicion {
  diverged,
  failed_alone,
  was_failing,
  sole_survivor,
  left_early,
  followed_a_peer,
  none
};

bool failed_after_a_peer(const RankEnd& rank) {
  return rank.blames_peer && rank.fate != Fate::succeeded;
}

Suspicion suspicion_of(const RankEnd& rank, bool all_others_blame_a_peer) {
  if (rank.failure.divergence) return Suspicion::diverged;
  if (rank.fate == Fate::failed) {
    return rank.blames_peer ? Suspicion::followed_a_peer : Suspicion::failed_alone;
  }
  if (rank.fate == Fate::succeeded) return Suspicion::left_early;
  if (rank.blames_peer) return Suspicion::none;
  if (rank.first_sign) return Suspicion::was_failing;
  return all_others_blame_a_peer ? Suspicion::sole_survivor : Suspicion::none;
}

}  // namespace

RankEnd root_cause_of_failure(const std::vector<RankEnd>& ranks) {
  const bool all_but_one =
      std::ranges::count_if(ranks, failed_after_a_peer) + 1 == std::ssize(ranks);
  RankEnd cause = *std::ranges::min_element(ranks, {}, [&](const RankEnd& rank) {
    return std::pair(suspicion_of(rank, all_but_one), rank.first_sign.value_or(Time::max()));
  });
  const Suspicion suspicion = suspicion_of(cause, all_but_one);
  if (suspicion == Suspicion::was_failing) {
    cause.failure.reason = FailureReason::error;
    cause.failure.exit_code = 1;
    cause.description = "raised an error and did not exit";
  } else if (suspicion == Suspicion::sole_survivor) {
    cause.failure.reason = FailureReason::hang;
    cause.description = "stopped answering its peers";
  } else if (suspicion == Suspicion::left_early) {
    cause.failure.reason = FailureReason::early_exit;
    cause.description =
        std::ranges::count(ranks, Fate::succeeded, &RankEnd::fate) == std::ssize(ranks)
            ? "exited with code 0 before its first step"
            : "exited with code 0 while other ranks still needed it";
  }
  return cause;
}

RankEnd root_cause_of_hang(const std::vector<RankEnd>& ranks) {
  std::map<std::optional<std::uint64_t>, int> ranks_at_stack;
  bool all_have_steps = true;
  for (const RankEnd& rank : ranks) {
    if (rank.fate == Fate::succeeded) continue;
    ++ranks_at_stack[rank.stack];
    all_have_steps = all_have_steps && rank.step;
  }
  // Ranks in lockstep fall silent within a moment of each other, so time is the weakest evidence.
  RankEnd cause = *std::ranges::min_element(ranks, {}, [&](const RankEnd& rank) {
    return std::tuple(rank.fate == Fate::succeeded, !rank.was_frozen,
                      all_have_steps ? rank.step : std::nullopt, rank.was_in_collective,
                      ranks_at_stack[rank.stack], rank.last_progress);
  });
  cause.failure.reason = FailureReason::hang;
  cause.description = cause.was_frozen ? "was frozen" : "stopped making progress";
  return cause;
}

}  // namespace rankwise::agent
