#include "base/strformat.h"
#include "controller/executor.h"
#include "controller/resources.h"
#include "job/text.h"
#include "kube/backoff.h"
#include "kube/batches.h"

namespace rankwise::controller {
namespace {

using namespace std::chrono_literals;

constexpr kube::Backoff kAfterRefusal{.first = 200ms, .longest = 15s};

/// An object of another owner has the name.
class NameTaken : public Error {
 public:
  NameTaken(std::string_view kind, std::string_view name)
      : Error(strformat("a {} named {} already exists and is not this job's", kind, name)),
        is_pod_(kind == "Pod") {}
  bool is_pod() const { return is_pod_; }

 private:
  bool is_pod_;
};

}  // namespace

void Executor::create_set() {
  if (!actions_.apply_service && actions_.create_pods.empty()) return;
  const int set = decision_.status.set->number;
  if (notes_.creation && notes_.creation->set == set && Clock::now() < notes_.next_creation) return;

  job::Creation creation{.set = set};
  try {
    if (actions_.apply_service) apply_service();
    if (!actions_.create_pods.empty()) {
      prepare_set();
      create_pods();
    }
  } catch (const kube::ApiError& error) {
    creation.refusal = job::one_line(error.what());
    if (creation.refusal.empty()) creation.refusal = strformat("HTTP {}", error.code());
  } catch (const NameTaken& error) {
    creation.refusal = error.what();
    creation.name_taken = error.is_pod();
  }

  if (creation.refusal.empty()) {
    notes_.refusals = 0;
    notes_.next_creation = {};
  } else {
    context_.metrics.count(Count::refusals);
    notes_.next_creation = Clock::now() + kAfterRefusal.delay(notes_.refusals++);
  }
  notes_.creation = std::move(creation);
  has_advanced_ = true;
}

void Executor::apply_service() {
  const kube::Json wanted = job::render_service(job_, *decision_.status.set);
  kube::Json service = ensure(kube::kServices, wanted);
  if (kube::member(service, "spec", "selector") != wanted["spec"]["selector"] ||
      kube::text_at(service, "metadata", "labels", job::kJobLabel) != job_.name) {
    service = context_.client.patch(
        target(kube::kServices, job_.name),
        {{"metadata",
          {{"uid", service["metadata"]["uid"]}, {"labels", wanted["metadata"]["labels"]}}},
         {"spec", job::merge_patch({{"selector", job::to_json(job::string_map_of(
                                                     kube::member(service, "spec", "selector")))}},
                                   wanted["spec"])}});
  }
  context_.caches.services.record_write(service);
}

void Executor::prepare_set() {
  const job::SetRecord& set = *decision_.status.set;
  if (notes_.prepared_set == set.number) return;
  if (const kube::Json wanted = job::render_network_policy(job_, context_.options.render);
      !wanted.is_null() && ensure(kNetworkPolicies, wanted)["spec"] != wanted["spec"]) {
    context_.client.patch(target(kNetworkPolicies, job_.name), {{"spec", wanted["spec"]}});
  }
  try {
    if (!set.gang.empty()) ensure(pod_groups_of(set.gang), job::render_pod_group(job_, set));
  } catch (const kube::ApiError& error) {
    if (!error.is_not_found()) throw;
    throw kube::ApiError(error.code(), error.reason(),
                         strformat("the cluster has no PodGroup of {}; is {} installed?",
                                   pod_groups_of(set.gang).api_version, set.gang));
  }
  notes_.prepared_set = set.number;
}

void Executor::create_pods() {
  const job::PodBuilder builder(job_, decision_.status, context_.options.render);
  const std::vector<int>& ranks = actions_.create_pods;
  kube::run_in_growing_batches(
      ranks.size(), context_.options.parallel_requests, [&](std::size_t i) {
        if (i > 0 && Clock::now() >= step_deadline_) return;
        const kube::Json wanted = builder.build(ranks[i]);
        const kube::Json pod = ensure(kube::kPods, wanted);
        for (const char* label : {job::kJobLabel, job::kSetLabel, job::kNodeRankLabel}) {
          if (kube::member(pod, "metadata", "labels", label) !=
              wanted["metadata"]["labels"][label]) {
            throw NameTaken("Pod", kube::text_at(wanted, "metadata", "name"));
          }
        }
        context_.caches.pods.record_write(pod);
        context_.metrics.count(Count::pods_created);
      });
}

kube::Json Executor::ensure(const kube::Resource& resource, const kube::Json& object) const {
  try {
    return context_.client.create(target(resource), object);
  } catch (const kube::ApiError& error) {
    if (!error.is_already_exists()) throw;
    // An earlier request may have succeeded without its answer arriving.
    const std::string name = kube::text_at(object, "metadata", "name");
    kube::Json existing = context_.client.find(target(resource, name));
    if (existing.is_null()) throw;
    if (job::owner_key(existing) != key_of(job_))
      throw NameTaken(kube::text_at(object, "kind"), name);
    return existing;
  }
}

}  // namespace rankwise::controller
