#pragma once

#include <utility>

#include "agent/node/seams.h"

namespace rankwise::simulator {

/// A node's one rank, which runs until the history or its agent ends it.
class ModelRanks final : public agent::Ranks {
 public:
  /// `slot` points here for as long as this exists.
  ModelRanks(const agent::Start& start, ModelRanks*& slot) : start(start), slot_(slot) {
    slot_ = this;
  }
  ~ModelRanks() override { slot_ = nullptr; }

  const agent::Start start;
  bool was_told_to_stop = false;

  void succeed() { end_ = {.fate = agent::Fate::succeeded}; }
  void fail(agent::Time now, bool blames_peer) {
    end_ = {.fate = agent::Fate::failed,
            .failure = {.exit_code = 1},
            .first_sign = now,
            .blames_peer = blames_peer};
    if (!was_told_to_stop) failures_.push_back({start.attempt, now, blames_peer});
  }

  void signal(int) override {}
  void stop(int) override { was_told_to_stop = true; }
  void halt(const agent::Halt&, agent::Time) override { kill(); }
  void kill() override { end_ = end_.value_or(agent::RankEnd{.failure = {.exit_code = 137}}); }

  Deadline advance(agent::Time) override { return kNoDeadline; }
  std::vector<agent::RankFailed> take_failures() override { return std::exchange(failures_, {}); }
  bool is_over() const override { return end_.has_value(); }
  agent::Seconds time_since_kill(agent::Time) const override { return {}; }

  bool a_rank_left_on_a_stop() override { return false; }
  std::string last_output() override { return ""; }
  std::optional<std::int64_t> saving_step() override { return std::nullopt; }
  agent::Pulse pulse() override { return {.attempt = start.attempt}; }
  agent::Ended ended() override { return {start.attempt, {end_.value_or(agent::RankEnd())}}; }

 private:
  ModelRanks*& slot_;
  std::optional<agent::RankEnd> end_;
  std::vector<agent::RankFailed> failures_;
};

}  // namespace rankwise::simulator
