#pragma once

#include <list>
#include <set>

#include "pod_agent.h"
#include "unit/operator/job/world.h"

namespace rankwise::simulator {

/// What must always hold, checked against all that the operator stores and the coordinators say.
class Promises {
 public:
  explicit Promises(const job::World& world) : world_(world) {}

  /// The first that was broken, or nothing.
  const std::string& broken() const { return broken_; }
  bool require(bool holds, const char* promise);

  /// `what` is an attempt whose rank failed, or below zero a pod that crashed.
  void note_failure(int set, int what) { failures_.emplace(set, what); }
  /// Something that the operator may count as an unexplained loss.
  void note_mishap() { ++mishaps_; }
  void note_success(int set, const agent::Start& start);

  /// As it was first stored.
  const job::SetRecord& set(int number) const { return sets_.at(number); }
  std::vector<MemberId> members_of(int set, const protocol::Roster& roster, bool with_spares) const;

  void check_status(const job::Status& before);
  /// After pods were created.
  void check_pods();
  void check_coordinator(PodAgent& from, const std::vector<agent::Outgoing>& messages,
                         const std::list<PodAgent>& agents);

 private:
  struct Coordinated {
    int charges = 0;
    std::optional<int> attempt;
    int nodes = 0;
    bool has_finished = false;
  };

  int chargeable() const;
  void check_counts(const job::Status& before);
  void check_outcome(const job::Status& before);
  void check_roster(const job::Status& before);
  void check_start(PodAgent& from, const std::vector<MemberId>& told, const agent::Start& start,
                   const std::list<PodAgent>& agents);
  void check_groups(const job::SetRecord& set);
  bool has_only_had_node_0(int set) const;
  void check_finish(PodAgent& from, const agent::Finish& finish);

  const job::World& world_;
  std::string broken_;
  std::map<int, job::SetRecord> sets_;
  /// By set and term.
  std::map<std::pair<int, int>, protocol::Roster> rosters_;
  std::map<const PodAgent*, Coordinated> coordinated_;
  std::set<std::pair<int, int>> failures_;
  int mishaps_ = 0;
  int retirements_ = 0;
  /// By set and attempt: the node ranks that succeeded without being told to stop.
  std::map<std::pair<int, int>, std::set<int>> successes_;
  /// By set, term and attempt.
  std::set<std::tuple<int, int, int>> attempts_;
  std::set<int> completed_sets_;
  /// By set and number.
  std::map<std::pair<int, int>, int> increment_sizes_;
};

}  // namespace rankwise::simulator
