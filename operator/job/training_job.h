#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "job/json.h"
#include "job/launch.h"
#include "job/status.h"
#include "job/validate.h"

namespace rankwise::job {

struct RestartPolicy {
  int limit = 3;
  bool in_place = true;
  std::vector<int> fatal_exit_codes;
  std::optional<int> hang_timeout_seconds;
  std::optional<int> non_finite_steps;
  std::vector<std::string> preload;
  std::chrono::seconds silence{5};
  std::chrono::seconds replace_timeout{600};
};

struct Elasticity {
  /// The node counts allowed, in order. The last is Spec::nodes.
  std::vector<int> sizes;
  std::chrono::seconds wait{30};

  /// Empty if even the least is more.
  std::optional<int> largest_size_within(int nodes) const;
};

/// A spec with every default and every `Auto` worked out.
struct Spec {
  /// As JSON text, which takes a tenth of a tree's memory.
  std::string pod_template;
  /// Of everything whose change needs new pods.
  std::string hash;
  /// The same for a set without a roster, whose agents cannot be told of changes.
  std::string hash_without_roster;

  int nodes = 1;
  int spares = 0;
  std::optional<Elasticity> elastic;
  int gpus_per_node = 0;
  std::string gpu_resource;
  int processes_per_node = 1;
  std::string container_name;
  Launch launch = Launch::ranks;
  int master_port = 0;
  int agent_port = 0;
  bool host_network = false;
  /// RANKWISE_PEER_TIMEOUT, where the template gives it literally.
  std::chrono::seconds peer_timeout{};
  std::optional<protocol::Code> code;
  std::chrono::seconds push_wait{600};
  std::vector<std::string> setup;
  std::vector<std::string> health_check;
  int health_check_seconds = 300;
  /// As RANKWISE_BACKEND and RANKWISE_TOPOLOGY take them.
  std::string backend;
  std::string topology;
  std::optional<std::int64_t> seed;

  RestartPolicy restart;
  /// Volcano, Coscheduling or empty.
  std::string gang;
  std::string volcano_queue;
  bool suspend = false;
  std::optional<std::chrono::seconds> active_deadline;
  std::optional<std::chrono::seconds> ttl_after_finished;

  const std::string& hash_for(const SetRecord& set) const {
    return set.roster ? hash : hash_without_roster;
  }
  bool awaits_code() const { return code && code->version.empty(); }
  bool has_agent() const { return launch != Launch::direct; }
  bool has_members() const { return has_agent() && restart.in_place; }
  /// A pod may be made before its node rank is known.
  bool has_late_ranks() const { return spares > 0 || elastic; }
  bool pod_is_one_rank() const { return processes_per_node == 1 && launch != Launch::node; }
};

struct Job {
  std::string name;
  std::string ns;
  std::string uid;
  std::string resource_version;
  std::int64_t generation = 0;
  bool deleting = false;

  /// The job's kueue.x-k8s.io/* metadata, which passes to its pods.
  StringMap kueue_labels;
  StringMap kueue_annotations;
  /// From the job's label or the template's; empty without Kueue.
  std::string kueue_queue;

  Spec spec;
  /// Why no pods can be made from the spec, if so.
  std::vector<Problem> problems;
  Status status;
};

/// Takes a manifest or the server's object, with or without defaults. Never throws: what is wrong
/// is in `problems`.
Job parse_job(const Json& job);

}  // namespace rankwise::job
