#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "job/names.h"
#include "job/pod_view.h"
#include "job/training_job.h"
#include "kube/informer.h"

namespace rankwise::controller {

inline constexpr kube::Resource kTrainingJobs{job::kApiVersion, job::kPlural};

struct ServiceView {
  std::string owner;
  std::string name;
  /// The set that it selects, or -1.
  int set = -1;
};

/// A job's key in the caches, the queues and the memory.
inline std::string key_of(const job::Job& job) { return job::owner_key(job.ns, job.uid); }

/// Slim views of the jobs, and of the pods and Services that carry the job label. Other objects
/// are filtered out by the API server and cost nothing.
struct Caches {
  struct Listeners {
    std::function<void(const std::string& key)> job_changed;
    /// Gets the last state of a pod that is gone.
    std::function<void(const job::PodView& pod)> pod_changed;
  };

  Caches(const kube::Client& client, const std::vector<std::string>& namespaces,
         const Listeners& listeners);

  bool wait_until_synced(Deadline deadline) const;
  /// Why the caches cannot be trusted at present; empty if they can.
  std::string trouble() const;
  /// Null if it is gone.
  std::shared_ptr<const job::Job> find_job(const std::string& key) const;

  kube::Informer<job::Job> jobs;
  kube::Informer<job::PodView> pods;
  kube::Informer<ServiceView> services;
};

}  // namespace rankwise::controller
