#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "agent/process/keeper.h"
#include "agent/timing.h"

namespace rankwise::agent {

enum class Lifetime {
  /// Killed when the attempt ends, with all that it started.
  attempt,
  /// Outlives attempts. The keeper kills it when the agent ends.
  pod,
};

class Children;

/// A process that was asked for. It has one owner, and Children fills it in as news arrives.
struct Child {
  Child(Children& children, Lifetime lifetime);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  /// For one that never started, or whose fate will never be told.
  void count_as_killed();

  Children& children;
  const long id;
  const Lifetime lifetime;
  /// 0 until it has started. It leads its own process group.
  pid_t pid = 0;
  std::optional<Time> started_at, ended_at;
  int wait_status = 0;
  /// The errno that kept it from starting.
  int start_error = 0;
};

/// A packet of keeper.h that asks for a Child.
struct StartRequest {
  long child_id = 0;
  const char* kind = kRankRequest;
  Environment variables;
  Fd out, err;
  /// For descriptors 3 and up.
  std::vector<Fd> more;

  /// False if the socket is full or closed; reading it deals with both.
  bool send(const Fd& socket) const;
};

/// What is known of the processes below the keeper. It owns none of them.
class Children {
 public:
  explicit Children(pid_t keeper) : keeper_(keeper) {}

  /// Null once its owner has let it go.
  Child* find(long id) const;
  /// Takes in "started", "failed", "exited" or "helper".
  void note(const std::string& answer);

  std::vector<pid_t> all() const;
  /// All but those with the pod's lifetime, wherever they went, until each has been reaped.
  std::vector<pid_t> of_attempt() const;
  /// Those that were asked for and have not been heard of count as killed.
  void give_up_unanswered(const std::set<long>& except);

 private:
  friend struct Child;

  pid_t keeper_;
  long next_id_ = 0;
  std::map<long, Child*> by_id_;
  std::map<pid_t, long> running_;
  /// What the pod's processes keep for the ranks, such as the template of loader workers.
  std::set<pid_t> helpers_;
};

}  // namespace rankwise::agent
