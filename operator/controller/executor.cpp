#include "controller/executor.h"

#include <exception>
#include <mutex>

#include "kube/batches.h"

namespace rankwise::controller {
namespace {

constexpr std::chrono::milliseconds kTimePerStep{500};

}  // namespace

Executor::Executor(const Context& context, const job::Job& job, const job::Decision& decision,
                   Notes& notes)
    : context_(context),
      job_(job),
      decision_(decision),
      actions_(decision.actions),
      notes_(notes) {}

void Executor::act() {
  std::exception_ptr first_error;
  for (const auto step :
       {&Executor::remove_pods, &Executor::release_groups, &Executor::create_set,
        &Executor::patch_pods, &Executor::guard_running_set, &Executor::delete_job}) {
    step_deadline_ = Clock::now() + kTimePerStep;
    try {
      (this->*step)();
    } catch (const Error&) {
      if (!first_error) first_error = std::current_exception();
    }
  }
  post_events();
  if (first_error) std::rethrow_exception(first_error);
}

bool Executor::store_status() {
  if (decision_.status == job_.status) return true;
  // What was never stored is not there to be kept, though it parses as zeros.
  const Json before = job_.status.observed_generation == 0 ? Json::Map() : to_json(job_.status);
  const Json patch{{"metadata", {{"uid", job_.uid}, {"resourceVersion", job_.resource_version}}},
                   {"status", job::merge_patch(before, to_json(decision_.status))}};
  try {
    context_.caches.jobs.record_write(
        context_.client.patch({kTrainingJobs, job_.ns, job_.name, "status"}, patch));
  } catch (const kube::ApiError& error) {
    if (error.is_conflict() || error.is_not_found()) return false;  // the watch will bring the news
    throw;
  }
  notes_.last_status_write =
      std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
  context_.metrics.count(Count::status_writes);
  return true;
}

void Executor::patch_pods() {
  for_each_pod(actions_.stop_pods, [&](const job::PodView& pod) {
    return context_.client.patch(target(kube::kPods, pod.name), job::stop_pod_patch(pod));
  });
  for (const auto& [moved, node_rank] : actions_.relabel_pods) {
    for_each_pod({moved}, [&, rank = node_rank](const job::PodView& pod) {
      return context_.client.patch(target(kube::kPods, pod.name), job::place_patch(pod, rank));
    });
  }
  for_each_pod(actions_.tell_master, [&](const job::PodView& pod) {
    return context_.client.patch(
        target(kube::kPods, pod.name),
        job::annotation_patch(pod, job::kMasterIpAnnotation, actions_.master_ip));
  });
  for_each_pod(actions_.tell_all_started, [&](const job::PodView& pod) {
    return context_.client.patch(target(kube::kPods, pod.name),
                                 job::annotation_patch(pod, job::kAllStartedAnnotation, "true"));
  });
}

void Executor::for_each_pod(const std::vector<job::PodPointer>& pods,
                            const std::function<Json(const job::PodView&)>& request) {
  std::mutex mutex;
  std::exception_ptr first_error;
  kube::run_in_growing_batches(pods.size(), context_.options.parallel_requests, [&](std::size_t i) {
    if (Clock::now() >= step_deadline_) return;
    try {
      const Json answer = request(*pods[i]);
      context_.caches.pods.record_write(answer);
      if (!answer.is_null()) has_advanced_ = true;
    } catch (const kube::ApiError& error) {
      const std::lock_guard lock(mutex);
      if (!error.is_not_found() && !first_error) first_error = std::current_exception();
    }
  });
  if (first_error) std::rethrow_exception(first_error);
}

kube::Target Executor::target(const kube::Resource& resource, std::string name) const {
  return {resource, job_.ns, std::move(name)};
}

}  // namespace rankwise::controller
