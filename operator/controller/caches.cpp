#include "controller/caches.h"

#include <charconv>

namespace rankwise::controller {
namespace {

ServiceView parse_service(const Json& service) {
  ServiceView view{job::owner_key(service), text_at(service, "metadata", "name")};
  const std::string set = text_at(service, "spec", "selector", job::kSetLabel);
  std::from_chars(set.data(), set.data() + set.size(), view.set);
  return view;
}

template <class T, class Listener>
auto on_latest(Listener listener) {
  return [listener = std::move(listener)](const T* before, const T* after) {
    listener(after != nullptr ? *after : *before);
  };
}

}  // namespace

Caches::Caches(const kube::Client& client, const std::vector<std::string>& namespaces,
               const Listeners& listeners)
    : jobs(client, {kTrainingJobs, namespaces},
           {job::parse_job, key_of,
            on_latest<job::Job>(
                [changed = listeners.job_changed](const job::Job& job) { changed(key_of(job)); })}),
      pods(client, {kube::kPods, namespaces, {.labels = job::kJobLabel}},
           {job::parse_pod, &job::PodView::owner,
            [listeners](const job::PodView* before, const job::PodView* after) {
              listeners.pod_changed(after != nullptr ? *after : *before);
              if (before != nullptr && after != nullptr && before->owner != after->owner) {
                listeners.job_changed(before->owner);
              }
            }}),
      services(
          client, {kube::kServices, namespaces, {.labels = job::kJobLabel}},
          {parse_service, &ServiceView::owner,
           on_latest<ServiceView>([changed = listeners.job_changed](const ServiceView& service) {
             changed(service.owner);
           })}) {}

bool Caches::wait_until_synced(Deadline deadline) const {
  return jobs.wait_until_synced(deadline) && pods.wait_until_synced(deadline) &&
         services.wait_until_synced(deadline);
}

std::string Caches::trouble() const {
  for (const std::string& error : {jobs.last_error(), pods.last_error(), services.last_error()}) {
    if (!error.empty()) return error;
  }
  return wait_until_synced(Clock::now()) ? "" : "the caches are still being filled";
}

std::shared_ptr<const job::Job> Caches::find_job(const std::string& key) const {
  const auto found = jobs.in_group(key);
  return found.empty() ? nullptr : found.front();
}

}  // namespace rankwise::controller
