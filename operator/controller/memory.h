#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "base/wait.h"
#include "controller/chronicle.h"
#include "job/reconcile.h"

namespace rankwise::controller {

/// What one pass over a job leaves for the next. None of it is needed to be right.
struct Notes {
  std::optional<job::Creation> creation;
  /// After a refusal, nothing is created before this, however often the job is looked at.
  Deadline next_creation;
  /// Which of the newcomers it was about. A refused spare must not hold up a replacement.
  std::vector<job::MemberId> refused_members;
  /// The last set whose Secret, PodGroup and NetworkPolicy are known to exist.
  std::optional<int> prepared_set;
  std::optional<int> released_set;
  std::set<std::pair<int, int>> released_increments;
  std::optional<job::Time> last_status_write;
  job::Time watched_since =
      std::chrono::floor<job::Time::duration>(std::chrono::system_clock::now());
  /// Null once the job has finished and all is written.
  std::shared_ptr<Chronicle> chronicle;
  /// How many the job had.
  int pods = 0;
  int refusals = 0;
  int failed_passes = 0;
};

/// What is remembered of each job beyond the caches. Thread-safe.
class Memory {
 public:
  Notes notes(const std::string& key) const;
  void keep(const std::string& key, Notes notes);

  std::vector<job::SetReport> reports(const std::string& key) const;
  /// A deleted pod's report may be in the cache only for an instant. The furthest is kept.
  void keep_final_report(const std::string& key, job::SetReport report);
  void forget_reports(const std::string& key);

  void forget(const std::string& key);

 private:
  mutable std::mutex mutex_;
  std::unordered_map<std::string, Notes> notes_;
  std::unordered_map<std::string, job::SetReport> final_reports_;
};

}  // namespace rankwise::controller
