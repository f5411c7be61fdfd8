#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "controller/agent_query.h"
#include "controller/metrics.h"

namespace rankwise::controller {

/// job::Questions, with all that is needed to ask them.
struct PollPlan {
  struct Agent {
    job::MemberId member{};
    std::string ip;
    int port = 0;

    bool operator==(const Agent&) const = default;
  };

  int set = 0;
  std::string token;
  std::vector<Agent> agents;
  /// Encoded; empty for none.
  std::string handover;
  bool is_urgent = false;

  bool operator==(const PollPlan&) const = default;
};

/// Asks running jobs' agents for reports and hands them their roster, on one thread of its own, so
/// that a pod network that cannot be reached never holds up a decision. Thread-safe.
class AgentPoller {
 public:
  /// `on_news` is called with a job's key when `contacts` has something to act on.
  AgentPoller(std::chrono::seconds interval, Metrics& metrics,
              std::function<void(const std::string&)> on_news, const std::stop_token& stop);

  /// A plan without agents forgets the job.
  void follow(const std::string& key, PollPlan plan);
  /// As of `now` on the wall clock.
  std::vector<job::Contact> contacts(const std::string& key, job::Time now) const;

 private:
  struct Target {
    PollPlan::Agent agent;
    /// Its times are those of the steady clock.
    std::optional<job::Contact> contact;
    std::unique_ptr<AgentQuery> query;
    Deadline asked_at, next_at;
  };
  struct Polled {
    PollPlan plan;
    Deadline changed_at;
    std::map<job::MemberId, Target> targets;
  };

  void run(const std::stop_token& stop);
  Deadline advance(const std::string& key, Polled& job, Target& target, Deadline now);
  /// True if it is news.
  bool conclude(Polled& job, Target& target, Deadline now);

  std::chrono::seconds interval_;
  Metrics& metrics_;
  std::function<void(const std::string&)> on_news_;
  mutable std::mutex mutex_;
  Reactor reactor_;
  Fd wakeup_;
  Watch wakeup_watch_;
  std::map<std::string, Polled> jobs_;
  int open_queries_ = 0;
  std::jthread thread_;
};

}  // namespace rankwise::controller
