#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "cli/cluster/connection.h"
#include "cli/cluster/pod_view.h"
#include "job/training_job.h"
#include "kube/informer.h"

namespace rankwise::cli {

struct Snapshot {
  /// As last seen, also once it is deleted.
  Json object;
  job::Job job;
  bool deleted = false;
  /// By set, then by node rank.
  std::vector<PodView> pods;

  bool is_over() const { return deleted || job.status.is_finished(); }
  /// kExitSuccess or kExitFailure. Throws Error for a job that was deleted before it finished.
  int exit_code() const;
  /// Such as "Pending: waiting for quota".
  std::string summary() const;
};

/// Reads a job's pods once.
Snapshot snapshot_of(const Connection& connection, const Json& object);

/// Follows one job, and not a later one of the same name. Thread-safe.
class JobWatch {
 public:
  enum class Pods { ignored, followed };

  /// Throws Error if the caller may not list what is to be followed.
  JobWatch(const Connection& connection, const Json& object, Pods pods);

  /// Waits until something has changed since the last call, or for the deadline. Throws Error
  /// if the job is not over and the caller may not watch it or its pods.
  Snapshot next(Deadline deadline = kNoDeadline);
  /// Null once the pod is gone.
  std::shared_ptr<const PodView> pod(const std::string& uid) const { return pods_->find(uid); }
  /// Makes `next` return.
  void wake();

 private:
  void job_changed(const Json* after);
  void denied(const std::string& reason);

  std::string uid_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool is_new_ = true;
  Json object_;
  bool deleted_ = false;
  std::string denial_;
  std::optional<kube::Informer<Json>> jobs_;
  std::optional<kube::Informer<PodView>> pods_;
};

}  // namespace rankwise::cli
