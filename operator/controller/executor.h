#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <vector>

#include "controller/caches.h"
#include "controller/memory.h"
#include "controller/metrics.h"
#include "controller/options.h"
#include "controller/tokens.h"

namespace rankwise::controller {

/// Carries out one decision about one job. Every answer goes into the caches, so the next pass
/// sees these writes however late the watches are.
class Executor {
 public:
  struct Context {
    const kube::Client& client;
    Caches& caches;
    Metrics& metrics;
    const Options& options;
    Tokens& tokens;
  };

  Executor(const Context& context, const job::Job& job, const job::Decision& decision,
           Notes& notes);

  /// False if the job has changed or gone since it was cached, so that the decision is void.
  bool store_status();
  /// Throws the first error, but only after trying what does not depend on the failed request.
  void act();
  /// Something changed that the next pass should see at once.
  bool has_advanced() const { return has_advanced_; }

 private:
  // events.cpp
  void post_events() const;
  void post_event(const job::Event& event) const;

  // removal.cpp
  void remove_pods();
  Json abandon(const job::PodView& pod) const;
  void release_groups();
  void delete_job();

  // creation.cpp
  void create_set();
  void apply_service(int set);
  void guard_running_set();
  void apply_network_policy(bool may_exist);
  void prepare_set();
  void create_pods();
  void create_pod(job::MemberId member, const std::string& text);
  /// Creates `object`, or returns the one that this job already has of that name.
  Json ensure(const kube::Resource& resource, const Json& object) const;
  /// Null if there is none. Throws if the name is another owner's.
  Json find_own(const kube::Resource& resource, const std::string& name) const;

  void patch_pods();
  /// Tries every pod, whatever happens to the others.
  void for_each_pod(const std::vector<job::PodPointer>& pods,
                    const std::function<Json(const job::PodView&)>& request);
  kube::Target target(const kube::Resource& resource, std::string name = {}) const;

  Context context_;
  const job::Job& job_;
  const job::Decision& decision_;
  const job::Actions& actions_;
  Notes& notes_;
  /// A large job takes several passes, between which other jobs have their turn.
  Deadline step_deadline_;
  std::atomic<bool> has_advanced_ = false;
};

}  // namespace rankwise::controller
