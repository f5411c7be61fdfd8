#include <set>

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

/// With hostNetwork, only this tells the scheduler to keep two jobs' node 0 off one machine.
void declare_ports(Json& trainer, const Json& pod_spec, const Spec& spec) {
  std::set<int> ports{spec.master_port, protocol::default_store_port(spec.master_port)};
  if (spec.has_agent()) ports.insert(spec.agent_port);
  for (const Json& container : items_at(pod_spec, "containers")) {
    for (const Json& port : items_at(container, "ports")) {
      ports.erase(int_of(member(port, "containerPort")).value_or(0));
    }
  }
  for (const int port : ports)
    append(trainer, {"ports"}, {{"containerPort", port}, {"hostPort", port}});
}

/// Only a preference, so that a job still runs where there is no other node.
void avoid_nodes(Json& spec, const std::vector<std::string>& nodes) {
  if (nodes.empty()) return;
  Json::List fields;
  for (const std::string& node : nodes) {
    fields.push_back(
        {{"key", "metadata.name"}, {"operator", "NotIn"}, {"values", Json::List{node}}});
  }
  append(spec, {"affinity", "nodeAffinity", "preferredDuringSchedulingIgnoredDuringExecution"},
         {{"weight", 100}, {"preference", {{"matchFields", fields}}}});
}

}  // namespace

PodBuilder::PodBuilder(const Job& job, const Status& status, const RenderOptions& options)
    : job_(job), set_(status.set.value()) {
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
  if (job.spec.has_agent()) add_agent(pod, job, set_, options);

  metadata_ = std::move(pod.metadata);
  spec_ = std::move(pod.spec);
  trainer_ = std::move(pod.trainer);
}

Json PodBuilder::build(int node_rank) const {
  Json metadata = metadata_;
  metadata.set("name", pod_name(job_, set_.number, node_rank));
  put(metadata, {"labels", kNodeRankLabel}, std::to_string(node_rank));

  Json::List containers = items_at(spec_, "containers");
  for (Json& container : containers) {
    if (text_at(container, "name") != job_.spec.container_name) continue;
    container = trainer_;
    container.set("env", pod_variables(job_, set_, node_rank, trainer_, spec_));
    if (node_rank == 0 && is_true(member(spec_, "hostNetwork")))
      declare_ports(container, spec_, job_.spec);
  }
  Json spec = spec_;
  spec.set("hostname", host_name(job_, node_rank)).set("containers", std::move(containers));

  Json pod{{"apiVersion", "v1"}, {"kind", "Pod"}};
  pod.set("metadata", std::move(metadata)).set("spec", std::move(spec));
  return pod;
}

PodTexts::PodTexts(const PodBuilder& builder) : first_(builder.build(0).dump()) {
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
  std::string text = pieces_.front();
  for (std::size_t i = 1; i < pieces_.size(); ++i)
    text.append(std::to_string(node_rank)) += pieces_[i];
  return text;
}

}  // namespace rankwise::job
