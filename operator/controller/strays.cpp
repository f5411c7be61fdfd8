#include "controller/strays.h"

#include <set>

#include "controller/json_log.h"

namespace rankwise::controller {

Json restore_job_label(const kube::Client& client, const job::Job& job, Json pod) {
  if (!member(pod, "metadata", "labels", job::kJobLabel).is_null()) return pod;
  const std::string name = text_at(pod, "metadata", "name");
  log_job(LogLevel::warning, job, "putting the job's label back on pod " + name);
  return client.patch(
      {kube::kPods, job.ns, name},
      {{"metadata", {{"uid", pod["metadata"]["uid"]}, {"labels", {{job::kJobLabel, job.name}}}}}});
}

void recall_strays(const kube::Client& client, Caches& caches, const job::Job& job) {
  const std::optional<job::SetRecord>& set = job.status.set;
  if (job.deleting || !set || set->state != job::SetState::created) return;
  std::set<job::MemberId> missing;
  for (int rank = 0; rank < set->size(); ++rank) missing.insert(set->member_at(rank));
  if (set->roster) {
    missing.insert(set->roster->spares.begin(), set->roster->spares.end());
    for (const job::MemberId member : set->roster->awaited) missing.erase(member);
  }
  for (const auto& pod : caches.pods.in_group(key_of(job))) {
    if (pod->set == set->number) missing.erase(pod->member());
  }
  for (const job::MemberId member : missing) {
    Json pod = client.find({kube::kPods, job.ns, job::pod_name(job, *set, member)});
    if (job::owner_key(pod) != key_of(job)) continue;
    caches.pods.record_write(restore_job_label(client, job, std::move(pod)));
  }
}

}  // namespace rankwise::controller
