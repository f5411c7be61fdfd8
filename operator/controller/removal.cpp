#include "controller/executor.h"
#include "controller/json_log.h"
#include "controller/resources.h"

namespace rankwise::controller {

// Its host name then leads to its replacement alone, and its queue has room for that one.
Json Executor::abandon(const job::PodView& pod) const {
  const kube::Target named = target(kube::kPods, pod.name);
  Json left = context_.client.remove(named, {.uid = pod.uid, .grace_period_seconds = 0});
  if (!left.is_null()) context_.metrics.count(Count::pods_deleted);
  Json::List finalizers = items_at(left, "metadata", "finalizers");
  if (std::erase(finalizers, Json(job::kKueueFinalizer)) == 0) return left;
  return context_.client.patch(
      named,
      {{"metadata",
        {{"resourceVersion", left["metadata"]["resourceVersion"]}, {"finalizers", finalizers}}}});
}

void Executor::remove_pods() {
  for_each_pod(actions_.abandon_pods, [&](const job::PodView& pod) { return abandon(pod); });
  for_each_pod(actions_.delete_pods, [&](const job::PodView& pod) {
    Json answer = context_.client.remove(target(kube::kPods, pod.name), {.uid = pod.uid});
    if (!answer.is_null()) context_.metrics.count(Count::pods_deleted);
    return answer;
  });
}

void Executor::release_groups() {
  const auto before = std::exchange(notes_.released_increments, {});
  if (!actions_.release && actions_.release_increments.empty()) return;
  const int set = decision_.status.set->number;
  for (const int increment : actions_.release_increments) {
    if (!before.contains({set, increment})) {
      context_.client.remove(target(kWorkloads, job::group_name(job_, set, increment)), {});
      has_advanced_ = true;
    }
    notes_.released_increments.emplace(set, increment);
  }
  if (!actions_.release) return;
  // The name holds part of the job's UID, which stands in for a precondition.
  const auto remove = [&](const kube::Resource& resource) {
    context_.client.remove(target(resource, job::group_name(job_, set)), {});
  };
  if (!actions_.release->gang.empty()) remove(pod_groups_of(actions_.release->gang));
  if (actions_.release->kueue_workload) remove(kWorkloads);
  if (notes_.released_set != set) has_advanced_ = true;
  notes_.released_set = set;
}

void Executor::delete_job() {
  if (!actions_.delete_job) return;
  const Json answer = context_.client.remove(target(kTrainingJobs, job_.name), {.uid = job_.uid});
  context_.caches.jobs.record_write(answer);
  if (!answer.is_null()) log_job(LogLevel::info, job_, "deleted after ttlSecondsAfterFinished");
}

}  // namespace rankwise::controller
