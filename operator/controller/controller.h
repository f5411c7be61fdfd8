#pragma once

#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "controller/agent_poller.h"
#include "controller/caches.h"
#include "controller/memory.h"
#include "controller/metrics.h"
#include "controller/notices.h"
#include "controller/options.h"
#include "controller/tokens.h"
#include "kube/work_queue.h"

namespace rankwise::controller {

/// Watches jobs and their pods, and carries out what job::reconcile decides, from construction
/// until destruction. Only the leader has one, so a new leader always starts from a fresh list.
class Controller {
 public:
  Controller(const kube::Client& client, const Options& options, Metrics& metrics);
  ~Controller();

  /// Once this returns, it writes nothing more.
  void stop();

  /// Why it is not ready; empty if it is.
  std::string trouble() const { return caches_.trouble(); }
  Snapshot snapshot() const;

 private:
  void on_pod(const job::PodView& pod);
  void on_notice();
  void work();
  void process(const std::string& key);
  void reconcile(const job::Job& job, Notes& notes);
  void keep_history(const job::Job& job, const job::Decision& decision,
                    const job::Observed& observed, job::Time now, Notes& notes);
  PollPlan plan_polls(const job::Job& job, const job::Questions& questions);
  job::Observed observe(const job::Job& job, const Notes& notes, job::Time now) const;

  const Options& options_;
  Metrics& metrics_;
  std::stop_source stop_;
  kube::Client client_;
  Tokens tokens_{client_, options_};
  kube::WorkQueue queue_;
  Memory memory_;
  // These own threads that use what is above, so they come last.
  Caches caches_;
  std::optional<Notices> notices_;
  AgentPoller poller_;
  std::vector<std::jthread> workers_;
};

}  // namespace rankwise::controller
