#pragma once

#include <map>
#include <memory>

#include "agent/node/member.h"
#include "model_ranks.h"
#include "wire.h"

namespace rankwise::simulator {

using protocol::MemberId;

class PodAgent;

/// What an agent needs of the simulation around it.
struct Surroundings {
  virtual ~Surroundings() = default;

  Time now{std::chrono::hours(1)};
  Dice dice{0};
  /// Null if there is none. An empty host is node 0's name.
  virtual PodAgent* find(int set, const std::string& host) = 0;
  virtual void require(bool holds, const char* promise) = 0;
  /// Sees all that a coordinator says in one turn.
  virtual void overhear(PodAgent& from, const std::vector<agent::Outgoing>& messages) = 0;
};

/// The real cores of one pod's agent, among models of its ranks, its sockets and its machine.
class PodAgent final : agent::Machine, agent::Link {
 public:
  PodAgent(Surroundings& around, int set, std::string ip, agent::LaunchOptions launch);

  const int set;
  const std::string ip;
  const agent::LaunchOptions options;
  ModelRanks* ranks = nullptr;
  /// Its termination message.
  std::optional<protocol::Report> saved_report;

  /// Its process has ended. Its kernel still answers.
  bool has_exited = false;
  /// Its process stands still. Its kernel still answers.
  bool is_frozen = false;
  /// Its machine is dead or paused.
  std::optional<Time> down_since;
  /// Such machines reach each other, and nothing else.
  std::optional<Time> cut_off_since;

  bool is_healthy = true;
  int checks = 0;
  /// From its first attempt, until one that it has no part in has read it.
  bool holds_snapshot = false;
  /// Attempts whose ranks it killed in mid-step.
  int kills = 0;

  agent::Member& member() { return *member_; }
  bool is_running() const { return !has_exited && !is_frozen && !down_since; }
  bool is_reachable() const { return !down_since && !cut_off_since; }
  void follow(const protocol::Handover& handover);
  void exit();
  /// Runs all that is due, and returns when more will be.
  Deadline run();
  /// When a message for it arrives.
  Deadline next_arrival() const;

 private:
  struct Connection {
    PodAgent& client;
    PodAgent& server;
    Wire<agent::ToCoordinator> up;
    Wire<agent::ToAgent> down;

    bool carries() const { return client.reaches(server); }
    Seconds silence(Time now) const;
  };

  bool reaches(const PodAgent& other) const;
  void connect();
  void hang_up_on_members();
  Deadline serve(agent::Coordinator& coordinator);

  std::unique_ptr<agent::Ranks> start_ranks(const agent::Start& start) override;
  std::unique_ptr<agent::HealthCheck> start_check() override;
  std::vector<std::string> vault_addresses() const override;
  void expect_code(const std::string&) override {}
  bool is_warm() const override { return true; }
  void say(LogLevel, std::string) override {}
  void save_report(const protocol::Report& report) override { saved_report = report; }

  void dial(const agent::Destination& destination, const agent::Join& join, Seconds delay) override;
  bool is_connected() const override { return line_ != nullptr; }
  Seconds silence() const override { return line_->silence(around_.now); }
  void send(const agent::ToCoordinator& message) override;
  std::vector<agent::ToAgent> take_messages() override;
  std::optional<agent::LinkLoss> take_loss() override;
  void close() override;
  Deadline advance(Time now) override;

  Surroundings& around_;
  bool has_passed_ = false;
  agent::Destination destination_;
  agent::Join join_;
  Deadline dial_at_ = kNoDeadline;
  Time heard_at_;
  std::shared_ptr<Connection> line_;
  std::map<MemberId, std::shared_ptr<Connection>> served_;
  std::optional<agent::Member> member_;
};

}  // namespace rankwise::simulator
