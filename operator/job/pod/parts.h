#pragma once

#include "job/render.h"

/// What the operator adds to a pod template, one concern at a time.
namespace rankwise::job {

/// The pod while it is being built. `trainer` later replaces its namesake in `spec`.
struct PodDraft {
  Json metadata;
  Json spec;
  Json trainer;
};

struct Place {
  MemberId member{};
  /// Unknown for a spare, unless it is a successor.
  std::optional<int> node_rank;
  bool is_newcomer = false;
  bool is_spare = false;
};

/// The name, namespace, job label and owner of any object of the job.
Json owned_metadata(const Job& job, const std::string& name);

/// The job's work and divergences so far.
StringMap history_variables(const Status& status);
/// Ours, then the template's.
Json::List pod_variables(const Job& job, const SetRecord& set, const Place& place,
                         const StringMap& history, const Json& trainer, const Json& pod_spec);
/// It has a limit of something like a GPU, or a resource claim.
bool may_have_gpus(const Json& container, const Spec& spec);
/// Gives the trainer its limit, and hides the machine's GPUs from containers that ask for none.
void assign_gpus(PodDraft& pod, const Spec& spec);
/// What the set's next pod is to run.
const std::optional<protocol::Code>& code_of(const Job& job, const SetRecord& set);
void add_workspace(PodDraft& pod, const protocol::Code& code);
void add_agent(PodDraft& pod, const Job& job, const SetRecord& set, const RenderOptions& options);
void add_to_groups(PodDraft& pod, const Job& job, const SetRecord& set);
/// Moves a pod from its set's group at Kueue to that increment's.
void add_to_increment(Json& metadata, const Job& job, int set, const Increment& increment);

}  // namespace rankwise::job
