#include "job/render.h"

#include <algorithm>

#include "base/strformat.h"
#include "job/names.h"
#include "job/pod/parts.h"
#include "rankwise/version.h"

namespace rankwise::job {

std::string default_agent_image() { return strformat("rankwise:{}", version()); }

Json owned_metadata(const Job& job, const std::string& name) {
  const Json owner{{"apiVersion", kApiVersion}, {"kind", kKind},
                   {"name", job.name},          {"uid", job.uid},
                   {"controller", true},        {"blockOwnerDeletion", true}};
  Json metadata{
      {"name", name}, {"labels", {{kJobLabel, job.name}}}, {"ownerReferences", Json::List{owner}}};
  if (!job.ns.empty()) metadata.set("namespace", job.ns);
  return metadata;
}

SetRecord next_set(const Job& job, const Status& status) {
  const std::optional<Elasticity>& elastic = job.spec.elastic;
  // Kueue admits all of a group or none of it, so the rest follows in groups of their own.
  const bool begins_small = elastic && !job.kueue_queue.empty();
  SetRecord set{.nodes = begins_small ? elastic->sizes.front() : job.spec.nodes,
                .spec_hash = job.spec.has_members() ? job.spec.hash : job.spec.hash_without_roster,
                .restarts_before = status.restarts,
                // The limit may have been lowered below what is used.
                .restart_limit = std::max(job.spec.restart.limit, status.restarts),
                .seconds_lost_before = status.seconds_lost,
                .gang = job.spec.gang,
                .kueue = !job.kueue_queue.empty()};
  if (status.set) {
    set.number = status.set->number + 1;
    set.first_attempt = status.attempt + 1;
    set.setbacks = status.set->setbacks;
    set.unexplained_losses = status.set->unexplained_losses;
    set.step_before =
        std::max(status.set->step_before, status.progress ? status.progress->step : 0);
    set.lost_since = status.set->lost_since;
    set.abandoned = status.set->abandoned;
  }
  if (!job.spec.has_members()) return set;
  RosterRecord& roster = set.roster.emplace();
  roster.first_attempt = set.first_attempt;
  roster.restarts = set.restarts_before;
  roster.next_member = set.nodes;
  roster.code = job.spec.code;
  if (elastic) {
    roster.nodes = set.nodes;
    roster.first_aim = job.spec.nodes;
  }
  // Elsewhere spares come once the members have their machines, and so never take one from them.
  if (set.kueue) set.queued_spares = job.spec.spares;
  for (int i = 0; i < set.queued_spares; ++i) roster.spares.push_back(roster.add_newcomer());
  return set;
}

Json render_service(const Job& job, int set) {
  const Json port{
      {"name", "tcp-master"}, {"port", job.spec.master_port}, {"targetPort", job.spec.master_port}};
  return {
      {"apiVersion", "v1"},
      {"kind", "Service"},
      {"metadata", owned_metadata(job, job.name)},
      {"spec",
       {{"clusterIP", "None"},
        {"publishNotReadyAddresses", true},
        {"selector", {{kJobLabel, job.name}, {kSetLabel, set < 0 ? "none" : std::to_string(set)}}},
        {"ports", Json::List{port}}}}};
}

Json render_token_secret(const Job& job, const std::string& token) {
  return {{"apiVersion", "v1"},
          {"kind", "Secret"},
          {"metadata", owned_metadata(job, token_secret_name(job))},
          {"immutable", true},
          {"stringData", {{"token", token}}}};
}

Json render_network_policy(const Job& job, const RenderOptions& options) {
  if (!options.network_policy) return {};
  const Json own_pods{{"matchLabels", {{kJobLabel, job.name}}}};
  const Json operator_pods{
      {"namespaceSelector",
       {{"matchLabels", {{"kubernetes.io/metadata.name", options.network_policy->ns}}}}},
      {"podSelector", {{"matchLabels", to_json(options.network_policy->labels)}}}};
  Json::List ingress{Json{{"from", Json::List{Json{{"podSelector", own_pods}}}}}};
  if (job.spec.has_agent()) {
    ingress.push_back(
        {{"from", Json::List{operator_pods}},
         {"ports", Json::List{Json{{"protocol", "TCP"}, {"port", job.spec.agent_port}}}}});
  }
  return {
      {"apiVersion", "networking.k8s.io/v1"},
      {"kind", "NetworkPolicy"},
      {"metadata", owned_metadata(job, job.name)},
      {"spec",
       {{"podSelector", own_pods}, {"policyTypes", Json::List{"Ingress"}}, {"ingress", ingress}}}};
}

void render(Job job, const RenderOptions& options, const std::function<void(const Json&)>& each) {
  if (job.uid.empty()) job.uid = "00000000-0000-0000-0000-000000000000";
  Status& status = job.status;
  if (!status.set || !status.set->is_active()) status.set = next_set(job, status);

  std::optional<RosterRecord>& roster = status.set->roster;
  while (roster && !status.set->kueue && std::ssize(roster->spares) < job.spec.spares)
    roster->spares.push_back(roster->add_newcomer());

  for (const Json& object :
       {render_service(job, status.set->number), render_network_policy(job, options),
        render_pod_group(job, *status.set)}) {
    if (!object.is_null()) each(object);
  }
  const PodBuilder builder(job, status, options);
  for (int rank = 0; rank < status.set->size(); ++rank)
    each(builder.build(status.set->member_at(rank)));
  for (std::size_t i = 0; roster && i < roster->spares.size(); ++i)
    each(builder.build(roster->spares[i]));
}

}  // namespace rankwise::job
