#include "base/strformat.h"
#include "base/text.h"
#include "controller/executor.h"
#include "controller/resources.h"
#include "controller/strays.h"
#include "kube/backoff.h"
#include "kube/batches.h"

namespace rankwise::controller {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kFewPods = 16;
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
  const bool has_pods = !actions_.create_pods.empty() || !actions_.create_members.empty();
  if (!actions_.apply_service && !has_pods) return;
  const int set = decision_.status.set->number;
  if (std::exchange(notes_.refused_members, actions_.create_members) != actions_.create_members) {
    notes_.refusals = 0;
    notes_.next_creation = {};
  }
  if (notes_.creation && notes_.creation->set == set && Clock::now() < notes_.next_creation) return;

  job::Creation creation{.set = set};
  try {
    // The endpoints controller would rewrite the Service's slices for every pod of a large set.
    const bool selects_later = actions_.create_pods.size() > kFewPods;
    if (actions_.apply_service && (!selects_later || notes_.prepared_set != set)) {
      apply_service(selects_later ? -1 : set);
    }
    if (has_pods) {
      prepare_set();
      create_pods();
    }
  } catch (const kube::ApiError& error) {
    creation.refusal = one_line(error.what());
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

void Executor::apply_service(int set) {
  const Json wanted = job::render_service(job_, set);
  Json service = ensure(kube::kServices, wanted);
  if (member(service, "spec", "selector") != wanted["spec"]["selector"] ||
      text_at(service, "metadata", "labels", job::kJobLabel) != job_.name) {
    service = context_.client.patch(
        target(kube::kServices, job_.name),
        {{"metadata",
          {{"uid", service["metadata"]["uid"]}, {"labels", wanted["metadata"]["labels"]}}},
         {"spec",
          job::merge_patch(
              {{"selector", job::to_json(job::string_map_of(member(service, "spec", "selector")))}},
              wanted["spec"])}});
  }
  context_.caches.services.record_write(service);
}

/// Its pods may come from an operator that made no policies.
void Executor::guard_running_set() {
  const std::optional<job::SetRecord>& set = decision_.status.set;
  if (job_.deleting || !set || set->state != job::SetState::created ||
      notes_.prepared_set == set->number)
    return;
  apply_network_policy(true);
  notes_.prepared_set = set->number;
}

void Executor::apply_network_policy(bool may_exist) {
  Json wanted = job::render_network_policy(job_, context_.options.render);
  if (wanted.is_null()) return;
  const auto apply = [&](const std::string& name) {
    job::put(wanted, {"metadata", "name"}, name);
    Json policy = may_exist ? find_own(kNetworkPolicies, name) : Json();
    if (policy.is_null()) policy = ensure(kNetworkPolicies, wanted);
    if (policy["spec"] == wanted["spec"]) return;
    context_.client.patch(target(kNetworkPolicies, name), {{"spec", wanted["spec"]}});
  };
  try {
    apply(job_.name);
  } catch (const NameTaken&) {  // Policies add up, so a user's of that name stands beside ours.
    apply(strformat("{}-{:.8}", job_.name, job_.uid));
  }
}

void Executor::prepare_set() {
  const job::SetRecord& set = *decision_.status.set;
  if (notes_.prepared_set == set.number) return;
  apply_network_policy(set.number > 0);
  try {
    context_.client.create(target(kube::kSecrets),
                           job::render_token_secret(job_, context_.tokens.of(job_)));
  } catch (const kube::ApiError& error) {
    // We may not read it, but its name holds part of the job's UID.
    if (!error.is_already_exists()) throw;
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
  const job::PodBuilder builder(job_, decision_.status, context_.options.render,
                                actions_.lost_machines);
  const job::PodTexts texts(builder);
  const std::vector<int>& ranks = actions_.create_pods;
  const std::vector<job::MemberId>& newcomers = actions_.create_members;
  kube::run_in_growing_batches(
      ranks.size() + newcomers.size(), context_.options.parallel_requests, [&](std::size_t i) {
        if (i > 0 && Clock::now() >= step_deadline_) return;
        if (i < ranks.size()) return create_pod(job::MemberId{ranks[i]}, texts.of(ranks[i]));
        create_pod(newcomers[i - ranks.size()], builder.build(newcomers[i - ranks.size()]).dump());
      });
}

void Executor::create_pod(job::MemberId member, const std::string& text) {
  const job::SetRecord& set = *decision_.status.set;
  const std::string name = job::pod_name(job_, set, member);
  Json pod;
  try {
    pod = context_.client.create_briefly(target(kube::kPods), text);
  } catch (const kube::ApiError& error) {
    if (error.is_already_exists()) pod = find_own(kube::kPods, name);
    if (pod.is_null()) throw;
    pod = restore_job_label(context_.client, job_, std::move(pod));
  }
  if (const job::PodView view = job::parse_pod(pod);
      view.set != set.number || view.member() != member)
    throw NameTaken("Pod", name);
  context_.caches.pods.record_write(pod);
  context_.metrics.count(Count::pods_created);
}

Json Executor::ensure(const kube::Resource& resource, const Json& object) const {
  try {
    return context_.client.create(target(resource), object);
  } catch (const kube::ApiError& error) {
    if (!error.is_already_exists()) throw;
    // An earlier request may have succeeded without its answer arriving.
    Json existing = find_own(resource, text_at(object, "metadata", "name"));
    if (existing.is_null()) throw;
    return existing;
  }
}

Json Executor::find_own(const kube::Resource& resource, const std::string& name) const {
  Json object = context_.client.find(target(resource, name));
  if (object.is_null() || job::owner_key(object) == key_of(job_)) return object;
  throw NameTaken(text_at(object, "kind"), name);
}

}  // namespace rankwise::controller
