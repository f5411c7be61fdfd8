#pragma once

#include <utility>

#include "agent/node/seams.h"

namespace rankwise::simulator {

/// A node's one rank, which runs until the history or its agent ends it.
class ModelRanks final : public agent::Ranks {
 public:
  /// `slot` points here for as long as this exists.
  ModelRanks(const agent::Start& start, ModelRanks*& slot, int& kills)
      : start(start), slot_(slot), kills_(kills) {
    slot_ = this;
  }
  ~ModelRanks() override { slot_ = nullptr; }

  const agent::Start start;
  bool was_told_to_stop = false;

  void succeed() { end_ = {.fate = agent::Fate::succeeded}; }
  void fail(agent::Time now, bool blames_peer, protocol::Failure failure = {.exit_code = 1}) {
    end_ = {.fate = agent::Fate::failed,
            .failure = std::move(failure),
            .first_sign = now,
            .blames_peer = blames_peer};
    if (!was_told_to_stop) failures_.push_back({start.attempt, now, blames_peer});
  }

  void signal(int) override {}
  void stop(int) override { was_told_to_stop = true; }
  void halt(const agent::Halt&, agent::Time) override { kill(); }
  void kill() override {
    kills_ += static_cast<int>(!end_);
    end_ = end_.value_or(agent::RankEnd{.failure = {.exit_code = 137}});
  }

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
  int& kills_;
  std::optional<agent::RankEnd> end_;
  std::vector<agent::RankFailed> failures_;
};

/// A health check that takes a second.
class ModelCheck final : public agent::HealthCheck {
 public:
  ModelCheck(agent::Time now, bool passes) : end_(now + std::chrono::seconds(1)), passes_(passes) {}

  Deadline advance(agent::Time now) override {
    if (now >= end_)
      result_ = {passes_ ? "" : "GPU 3 is wrong\nthe health check exited with code 1"};
    return result_ ? kNoDeadline : end_;
  }
  std::optional<agent::CheckResult> result() const override { return result_; }

 private:
  agent::Time end_;
  bool passes_;
  std::optional<agent::CheckResult> result_;
};

}  // namespace rankwise::simulator
