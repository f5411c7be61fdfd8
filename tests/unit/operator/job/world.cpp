#include "world.h"

#include <algorithm>
#include <stdexcept>

#include "job/names.h"
#include "manifests.h"

namespace rankwise::job {

using namespace std::chrono_literals;

World::World(std::string_view spec) : manifest_(manifest(spec)) { job = parse_job(manifest_); }

World::World(Job job) : job(std::move(job)) {}

void World::step(int actions) {
  last = reconcile(job, observed, now);
  if (last.status != job.status) {
    job.status = last.status;
    observed.last_status_write = now;
    ++writes;
  }
  events.insert(events.end(), last.events.begin(), last.events.end());

  const auto each = [&](const std::vector<PodPointer>& pods, const auto& edit) {
    for (const PodPointer& pod : pods) {
      if (actions-- > 0) change(*pod, edit);
    }
  };
  const Timestamp grace_end = std::chrono::floor<std::chrono::seconds>(now + 30s);
  for (const PodPointer& pod : last.actions.abandon_pods) {
    if (actions-- > 0) remove(*pod);
  }
  for (const auto& [pod, node_rank] : last.actions.relabel_pods) {
    each({pod}, [rank = node_rank](PodView& moved) {
      moved.newcomer = static_cast<int>(moved.member());
      moved.node_rank = rank.value_or(-1);
      moved.is_spare = !rank;
    });
  }
  observed.released_increments.clear();
  for (const int increment : last.actions.release_increments) {
    if (actions-- > 0) observed.released_increments.emplace(job.status.set->number, increment);
  }
  each(last.actions.delete_pods, [&](PodView& pod) { pod.deletion_time = grace_end; });
  each(last.actions.stop_pods, [](PodView& pod) { pod.told_to_stop = true; });
  each(last.actions.tell_master, [](PodView& pod) { pod.knows_master = true; });
  each(last.actions.tell_all_started, [](PodView& pod) { pod.knows_all_started = true; });
  if (last.actions.release && actions-- > 0 && observed.released_set != job.status.set->number) {
    releases.push_back(*last.actions.release);
    observed.released_set = job.status.set->number;
  }
  if (last.actions.apply_service && actions-- > 0) observed.service_set = job.status.set->number;
  create_pods(actions);
  job_deleted = job_deleted || last.actions.delete_job;
}

void World::create_pods(int& actions) {
  std::vector<MemberId> members(last.actions.create_pods.size());
  std::ranges::transform(last.actions.create_pods, members.begin(),
                         [](int rank) { return MemberId{rank}; });
  std::ranges::copy(last.actions.create_members, std::back_inserter(members));
  for (const MemberId member : members) {
    if (actions-- <= 0) return;
    const SetRecord& set = *job.status.set;
    observed.creation = {set.number, observed.pods.size() >= quota ? "exceeded quota" : ""};
    if (!observed.creation->refusal.empty()) return;
    const int number = static_cast<int>(member);
    const bool is_newcomer = number >= set.nodes;
    PodView pod{.name = pod_name(job, set, member),
                .uid = std::to_string(pods_created),
                .set = set.number,
                .newcomer = is_newcomer ? number : -1,
                .first_attempt = is_newcomer ? set.roster->first_attempt : set.first_attempt};
    for (int rank = 0; rank < set.size(); ++rank) {
      if (set.member_at(rank) == member) pod.node_rank = rank;
    }
    pod.grace_seconds = pod_grace_seconds;
    pod.is_spare = pod.node_rank < 0;
    if (pod.is_spare) pod.node_rank = set.roster->destined_rank(member).value_or(-1);
    if (const Increment* increment = is_newcomer ? set.roster->increment_of(member) : nullptr)
      pod.increment = increment->number;
    if (is_newcomer && !last.actions.lost_machines.empty())
      pod.avoided_machines = std::make_shared<std::vector<std::string>>(last.actions.lost_machines);
    observed.pods.push_back(std::make_shared<PodView>(std::move(pod)));
    ++pods_created;
  }
}

void World::settle() {
  for (int passes = 0; passes < 20; ++passes) {
    const auto progress = [&] { return std::tuple(writes, observed.pods, releases.size()); };
    const auto before = progress();
    step();
    if (progress() == before && passes > 0) return;
  }
  throw std::logic_error("the job never comes to rest");
}

void World::wait(std::chrono::milliseconds duration) {
  const Time end = now + duration;
  while (last.look_again && *last.look_again <= end) {
    now = *last.look_again;
    settle();
  }
  now = end;
}

void World::edit(std::string_view spec) {
  manifest_ = patched(manifest_, {{"spec", Json::parse(spec)}});
  Job edited = parse_job(manifest_);
  job.spec = std::move(edited.spec);
  job.problems = std::move(edited.problems);
  ++job.generation;
  settle();
}

void World::restart_operator() {
  observed = {.pods = std::move(observed.pods),
              .service_set = observed.service_set,
              .notices = observed.notices,
              .watched_since = now};
}

const PodView& World::pod(int node_rank) const {
  for (const PodPointer& pod : observed.pods) {
    if (pod->set == status().set->number && pod->member() == status().set->member_at(node_rank))
      return *pod;
  }
  throw std::logic_error("no such pod");
}

void World::change(const PodView& pod, const std::function<void(PodView&)>& edit) {
  PodView changed = pod;
  edit(changed);
  *std::ranges::find(observed.pods, pod.name, &PodView::name) =
      std::make_shared<PodView>(std::move(changed));
}

void World::start(const PodView& pod) {
  change(pod, [&](PodView& started) {
    started.node_name = "node-" + std::to_string(static_cast<int>(started.member()));
    // A new set never gets the machines that the last had reason to leave.
    while (std::ranges::count(status().avoided_nodes, started.node_name, &AvoidedNode::node_name) >
           0)
      started.node_name += "x";
    started.ip = "10.0.0." + std::to_string(static_cast<int>(started.member()) + 1);
    started.started = started.ready = true;
    started.obstacle.reset();
  });
}

void World::exit(const PodView& pod, PodExit exit) {
  exit.time = std::chrono::floor<std::chrono::seconds>(now);
  change(pod, [&](PodView& ended) {
    ended.exit = std::make_shared<PodExit>(std::move(exit));
    ended.ready = false;
    ended.terminal = !ended.has_running_sidecar;
  });
}

void World::remove(const PodView& pod) {
  observed.pods.erase(std::ranges::find(observed.pods, pod.name, &PodView::name));
}

void World::run_pods() {
  settle();
  for (int rank = 0; rank < status().set->nodes; ++rank) start(pod(rank));
  settle();
}

void World::fail(int node_rank, int code, const std::string& output) {
  exit(pod(node_rank), {.code = code, .of_trainer = true, .reason = "Error", .message = output});
  settle();
}

void World::report(const protocol::Report& report) {
  const int code = report.outcome == protocol::Outcome::completed ? 0 : 1;
  for (const PodPointer& pod : std::vector(observed.pods)) {
    if (!pod->exit) exit(*pod, {.code = code, .of_trainer = true, .report = report});
  }
  settle();
}

void World::hear(const protocol::Report& report) {
  observed.reports = {{status().set->number, report}};
  settle();
}

void World::evict(int node_rank) {
  change(pod(node_rank), [&](PodView& evicted) {
    evicted.disruption = std::make_shared<PodNote>(PodNote{"EvictionByEvictionAPI", "evicting"});
    evicted.deletion_time = std::chrono::floor<std::chrono::seconds>(now + 30s);
  });
  settle();
}

void World::give_notice(const std::string& machine, std::optional<Notice> notice) {
  auto notices = observed.notices ? *observed.notices : std::map<std::string, Notice>();
  notice ? void(notices[machine] = *notice) : void(notices.erase(machine));
  observed.notices = std::make_shared<std::map<std::string, Notice>>(std::move(notices));
}

void World::reap() {
  std::erase_if(observed.pods,
                [](const PodPointer& pod) { return pod->deletion_time.has_value(); });
  settle();
}

}  // namespace rankwise::job
