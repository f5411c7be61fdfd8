#include <algorithm>
#include <set>

#include "base/strformat.h"
#include "job/names.h"
#include "job/pod/parts.h"
#include "job/policy/bad_nodes.h"
#include "protocol/variables.h"

namespace rankwise::job {
namespace {

void add_metadata(Json& metadata, const Job& job, const SetRecord& set) {
  const Json owned = owned_metadata(job, "");
  put(metadata, {"namespace"}, member(owned, "namespace"));
  put(metadata, {"ownerReferences"}, owned["ownerReferences"]);
  put(metadata, {"labels", kJobLabel}, job.name);
  put(metadata, {"labels", kSetLabel}, std::to_string(set.number));
  put(metadata, {"annotations", kContainerAnnotation}, job.spec.container_name);
  put(metadata, {"annotations", kMasterIpAnnotation}, nullptr);
  put(metadata, {"annotations", kAllStartedAnnotation}, nullptr);

  // An autoscaler that packs its machines tighter would otherwise restart the whole job.
  for (const auto& [key, value] :
       StringMap{{"kubectl.kubernetes.io/default-container", job.spec.container_name},
                 {"karpenter.sh/do-not-disrupt", "true"},
                 {"cluster-autoscaler.kubernetes.io/safe-to-evict", "false"}}) {
    if (member(metadata, "annotations", std::string_view(key)).is_null()) {
      put(metadata, {"annotations", key}, value);
    }
  }
  // A proxy between ranks breaks their collectives.
  const char* const istio = "sidecar.istio.io/inject";
  if (member(metadata, "labels", istio).is_null() &&
      member(metadata, "annotations", istio).is_null()) {
    put(metadata, {"labels", istio}, "false");
  }
}

void add_shared_memory(PodDraft& pod) {
  for (const char* path : {"/dev/shm", "/dev/shm/"}) {
    if (!find_item(member(pod.trainer, "volumeMounts"), "mountPath", path).is_null()) return;
  }
  append(pod.spec, {"volumes"}, {{"name", "rankwise-shm"}, {"emptyDir", {{"medium", "Memory"}}}});
  append(pod.trainer, {"volumeMounts"}, {{"name", "rankwise-shm"}, {"mountPath", "/dev/shm"}});
}

void set_network(Json& spec, const Job& job) {
  spec.set("subdomain", job.name);
  const std::string dns = text_at(spec, "dnsPolicy");
  if (is_true(member(spec, "hostNetwork")) && (dns.empty() || dns == "ClusterFirst")) {
    spec.set("dnsPolicy", "ClusterFirstWithHostNet");
  }
}

/// With hostNetwork, only this tells the scheduler to keep two pods that need one port off one
/// machine.
void declare_ports(Json& trainer, const Json& pod_spec, const Job& job, const Place& place) {
  const Spec& spec = job.spec;
  std::set<int> ports;
  if (place.node_rank.value_or(0) == 0 || spec.elastic)
    ports = {spec.master_port, protocol::default_store_port(spec.master_port)};
  if (spec.has_members() || (spec.has_agent() && place.node_rank == 0))
    ports.insert(member_port(job, place.member));
  for (const Json& container : items_at(pod_spec, "containers")) {
    for (const Json& port : items_at(container, "ports")) {
      ports.erase(int_of(member(port, "containerPort")).value_or(0));
    }
  }
  for (const int port : ports)
    append(trainer, {"ports"}, {{"containerPort", port}, {"hostPort", port}});
}

Json::List outside(const std::vector<std::string>& nodes) {
  Json::List fields;
  for (const std::string& node : nodes) {
    fields.push_back(
        {{"key", "metadata.name"}, {"operator", "NotIn"}, {"values", Json::List{node}}});
  }
  return fields;
}

/// Only a preference, so that a job still runs where there is no other node.
void avoid_nodes(Json& spec, const std::vector<std::string>& nodes) {
  if (nodes.empty()) return;
  append(spec, {"affinity", "nodeAffinity", "preferredDuringSchedulingIgnoredDuringExecution"},
         {{"weight", 100}, {"preference", {{"matchFields", outside(nodes)}}}});
}

/// The scheduler knows nothing of health checks and conditions, and for a minute it takes a dead
/// machine for one with room.
void forbid_nodes(Json& metadata, Json& spec, const std::vector<std::string>& nodes) {
  if (nodes.empty()) return;
  const char* const required = "requiredDuringSchedulingIgnoredDuringExecution";
  Json::List terms = items_at(spec, "affinity", "nodeAffinity", required, "nodeSelectorTerms");
  if (terms.empty()) terms.emplace_back(Json::Map());
  for (Json& term : terms) {
    for (Json& field : outside(nodes)) append(term, {"matchFields"}, std::move(field));
  }
  put(spec, {"affinity", "nodeAffinity", required, "nodeSelectorTerms"}, std::move(terms));
  std::string list;
  for (const std::string& node : nodes) list += (list.empty() ? "" : " ") + node;
  put(metadata, {"annotations", kAvoidsAnnotation}, list);
}

Place place_of(const SetRecord& set, MemberId member) {
  if (static_cast<int>(member) < set.nodes) return {member, static_cast<int>(member)};
  // PodTexts builds a pod with a made-up number.
  if (!set.roster || static_cast<int>(member) >= set.roster->next_member)
    return {member, static_cast<int>(member)};
  if (std::ranges::count(set.roster->spares, member) > 0)
    return {member, set.roster->destined_rank(member), true, true};
  const auto seat = std::ranges::find(set.roster->replaced, member, &protocol::Seat::member);
  return {member, seat != set.roster->replaced.end() ? seat->node_rank : static_cast<int>(member),
          true};
}

}  // namespace

PodBuilder::PodBuilder(const Job& job, const Status& status, const RenderOptions& options,
                       std::vector<std::string> lost_machines)
    : job_(job),
      set_(status.set.value()),
      history_(history_variables(status)),
      unhealthy_machines_(machines_avoided_for(status, kHealthCheck)),
      lost_machines_(std::move(lost_machines)) {
  const Json pod_template = Json::parse(job.spec.pod_template);
  PodDraft pod{member(pod_template, "metadata"), member(pod_template, "spec")};
  pod.trainer = find_item(member(pod.spec, "containers"), "name", job.spec.container_name);

  pod.spec.set("restartPolicy", "Never");
  // The end of the log explains an exit that left no report, and needs no right to read logs.
  if (member(pod.trainer, "terminationMessagePolicy").is_null()) {
    pod.trainer.set("terminationMessagePolicy", "FallbackToLogsOnError");
  }
  add_metadata(pod.metadata, job, set_);
  set_network(pod.spec, job);
  assign_gpus(pod, job.spec);
  add_shared_memory(pod);
  add_to_groups(pod, job, set_);
  avoid_nodes(pod.spec, nodes_to_avoid(status));
  if (const auto& code = code_of(job, set_)) add_workspace(pod, *code);
  if (job.spec.has_agent()) add_agent(pod, job, set_, options);

  metadata_ = std::move(pod.metadata);
  spec_ = std::move(pod.spec);
  trainer_ = std::move(pod.trainer);
}

Json PodBuilder::build(MemberId id) const {
  const Place place = place_of(set_, id);
  const int number = static_cast<int>(id);
  Json metadata = metadata_;
  Json spec = spec_;
  metadata.set("name",
               place.is_newcomer ? pod_name(job_, set_, id) : pod_name(job_, set_.number, number));
  put(metadata, {"labels", kNodeRankLabel},
      place.node_rank ? Json(std::to_string(*place.node_rank)) : Json());
  put(metadata, {"labels", kSpareLabel}, place.is_spare ? Json("true") : Json());
  put(metadata, {"labels", kMemberLabel},
      place.is_newcomer ? Json(std::to_string(number)) : Json());
  if (place.is_spare && place.node_rank)
    put(metadata, {"labels", kSetLabel}, std::to_string(set_.number) + kAsideSuffix);
  if (const Increment* increment = place.is_newcomer ? set_.roster->increment_of(id) : nullptr)
    add_to_increment(metadata, job_, set_.number, *increment);
  forbid_nodes(metadata, spec, place.is_newcomer ? lost_machines_ : unhealthy_machines_);

  Json::List containers = items_at(spec_, "containers");
  for (Json& container : containers) {
    if (text_at(container, "name") != job_.spec.container_name) continue;
    container = trainer_;
    container.set("env", pod_variables(job_, set_, place, history_, trainer_, spec_));
    if (job_.spec.host_network) declare_ports(container, spec_, job_, place);
  }
  const bool is_named_by_rank = place.node_rank && !(place.is_newcomer && job_.spec.elastic);
  spec.set("hostname", is_named_by_rank ? host_name(job_, *place.node_rank)
                                        : strformat("{:.50}-m{}", job_.name, number));
  spec.set("containers", std::move(containers));

  Json pod{{"apiVersion", "v1"}, {"kind", "Pod"}};
  pod.set("metadata", std::move(metadata)).set("spec", std::move(spec));
  return pod;
}

PodTexts::PodTexts(const PodBuilder& builder) : builder_(builder), first_(builder.build(0).dump()) {
  int marker = 1'234'567'890;
  while (first_.find(std::to_string(marker)) != std::string::npos) ++marker;
  const std::string text = builder.build(marker).dump();
  const std::string digits = std::to_string(marker);
  for (std::size_t at = 0; at <= text.size(); at += pieces_.back().size() + digits.size()) {
    pieces_.push_back(text.substr(at, text.find(digits, at) - at));
  }
}

std::string PodTexts::of(int node_rank) const {
  if (node_rank == 0) return first_;
  if (builder_.has_own_ports()) return builder_.build(node_rank).dump();
  std::string text = pieces_.front();
  for (std::size_t i = 1; i < pieces_.size(); ++i)
    text.append(std::to_string(node_rank)) += pieces_[i];
  return text;
}

}  // namespace rankwise::job
