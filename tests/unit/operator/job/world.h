#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "job/reconcile.h"

namespace rankwise::job {

/// A model cluster with one job: it stores each decision and carries out its actions.
class World {
 public:
  /// The spec patch is as for `manifest`.
  explicit World(std::string_view spec = R"({"nodes": 3})");
  explicit World(Job job);

  Job job;
  Observed observed;
  Time now{std::chrono::seconds(1'800'000'000)};
  Decision last;
  std::vector<Event> events;
  std::vector<Release> releases;
  int writes = 0;
  int pods_created = 0;
  bool job_deleted = false;
  /// The server refuses a pod when this many exist.
  std::size_t quota = 1000;
  int pod_grace_seconds = 0;

  const Status& status() const { return job.status; }
  /// One pass, in which the operator dies after `actions` of them.
  void step(int actions = 1000);
  /// Passes until nothing changes.
  void settle();
  /// Lets time go by, with passes only when the job asked for one.
  void wait(std::chrono::milliseconds duration);
  /// Applies a merge patch to the spec, and settles.
  void edit(std::string_view spec);
  void restart_operator();

  /// Of the present set.
  const PodView& pod(int node_rank) const;
  /// Replaces a pod by a changed copy, without a pass.
  void change(const PodView& pod, const std::function<void(PodView&)>& edit);
  void start(const PodView& pod);
  void exit(const PodView& pod, PodExit exit);
  void remove(const PodView& pod);

  /// With none, it is withdrawn.
  void give_notice(const std::string& machine, std::optional<Notice> notice);

  // Each of these ends with `settle`.
  void run_pods();
  void fail(int node_rank, int code, const std::string& output = "");
  /// Every pod that still runs exits with this report.
  void report(const protocol::Report& report);
  void hear(const protocol::Report& report);
  void evict(int node_rank);
  /// The pods that are being deleted go.
  void reap();

 private:
  void create_pods(int& actions);

  Json manifest_;
};

}  // namespace rankwise::job
