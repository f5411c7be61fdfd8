#include "cli/cluster/job_watch.h"

#include <algorithm>

#include "base/strformat.h"

namespace rankwise::cli {
namespace {

using namespace std::chrono_literals;

kube::Selector pods_of(const Json& object) {
  return {.labels = strformat("{}={}", job::kJobLabel, text_at(object, "metadata", "name"))};
}

void keep_own_in_order(Snapshot& snapshot) {
  std::erase_if(snapshot.pods,
                [&](const PodView& pod) { return pod.owner_uid != snapshot.job.uid; });
  std::ranges::sort(snapshot.pods, {}, [](const PodView& pod) {
    return std::tuple(pod.set, pod.is_spare, pod.node_rank);
  });
}

/// Later failures are retried, but a first one is more likely a missing right than a passing fault.
template <class T>
void await_first_list(const kube::Informer<T>& informer) {
  while (!informer.wait_until_synced(Clock::now() + 100ms)) {
    if (const std::string error = informer.last_error(); !error.empty()) throw Error(error);
  }
}

}  // namespace

int Snapshot::exit_code() const {
  if (!job.status.is_finished())
    throw Error(strformat("{} was deleted before it finished", job.name));
  return job.status.phase == job::Phase::succeeded ? kExitSuccess : kExitFailure;
}

std::string Snapshot::summary() const {
  if (deleted && !job.status.is_finished()) return "Deleted";
  if (member(object, "status").is_null()) return "Pending: the operator has not seen the job yet";
  const std::string& message = job.status.message;
  return harmless_line(
      strformat("{}{}{}", name_of(job.status.phase), message.empty() ? "" : ": ", message));
}

Snapshot snapshot_of(const Connection& connection, const Json& object) {
  Snapshot snapshot{object, job::parse_job(object)};
  connection.client.list({kube::kPods, connection.ns}, pods_of(object),
                         [&](const Json& pod) { snapshot.pods.push_back(view_of_pod(pod)); });
  keep_own_in_order(snapshot);
  return snapshot;
}

JobWatch::JobWatch(const Connection& connection, const Json& object, Pods pods)
    : uid_(text_at(object, "metadata", "uid")), object_(object) {
  const kube::Selector by_name{.fields = "metadata.name=" + text_at(object, "metadata", "name")};
  const auto on_denied = [this](const std::string& reason) { denied(reason); };
  jobs_.emplace(connection.client, kube::InformerOptions{kJobs, {connection.ns}, by_name},
                kube::Informer<Json>::Handlers{
                    .project = [](const Json& found) { return found; },
                    .changed = [this](const Json*, const Json* after) { job_changed(after); },
                    .denied = on_denied});
  await_first_list(*jobs_);
  if (!jobs_->find(uid_)) job_changed(nullptr);
  if (pods == Pods::ignored) return;
  pods_.emplace(connection.client,
                kube::InformerOptions{kube::kPods, {connection.ns}, pods_of(object)},
                kube::Informer<PodView>::Handlers{
                    .project = view_of_pod,
                    .changed = [this](const PodView*, const PodView*) { wake(); },
                    .denied = on_denied});
  await_first_list(*pods_);
}

Snapshot JobWatch::next(Deadline deadline) {
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, deadline, [this] { return is_new_; });
  is_new_ = false;
  Snapshot snapshot{object_, job::parse_job(object_), deleted_};
  if (!denial_.empty() && !snapshot.is_over()) throw Error(denial_);
  lock.unlock();
  if (!pods_) return snapshot;
  for (const auto& pod : pods_->all()) snapshot.pods.push_back(*pod);
  keep_own_in_order(snapshot);
  return snapshot;
}

void JobWatch::wake() {
  const std::lock_guard lock(mutex_);
  is_new_ = true;
  changed_.notify_all();
}

void JobWatch::job_changed(const Json* after) {
  const std::lock_guard lock(mutex_);
  if (after != nullptr && text_at(*after, "metadata", "uid") == uid_) {
    object_ = *after;
  } else {
    deleted_ = true;
  }
  is_new_ = true;
  changed_.notify_all();
}

void JobWatch::denied(const std::string& reason) {
  const std::lock_guard lock(mutex_);
  denial_ = reason;
  is_new_ = true;
  changed_.notify_all();
}

}  // namespace rankwise::cli
