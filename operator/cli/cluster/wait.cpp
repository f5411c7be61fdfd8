#include <algorithm>
#include <charconv>
#include <map>

#include "base/strformat.h"
#include "cli/cluster/job_watch.h"

namespace rankwise::cli {
namespace {

/// Durations as kubectl takes them.
Deadline deadline_of(const std::string& timeout) {
  if (timeout.empty()) return kNoDeadline;
  const std::map<std::string_view, double> units{{"ms", 1e-3}, {"s", 1}, {"m", 60}, {"h", 3600}};
  double seconds = 0;
  for (std::string_view rest = timeout; !rest.empty() && timeout != "0";) {
    double count = -1;
    rest = {std::from_chars(rest.begin(), rest.end(), count).ptr, rest.end()};
    const auto unit = units.find(rest.substr(0, rest.find_first_not_of("hms")));
    if (!(count >= 0) || unit == units.end()) {
      throw ConfigError(
          strformat("--timeout takes a duration such as 90s or 1h30m, not '{}'", timeout));
    }
    seconds += count * unit->second;
    rest.remove_prefix(unit->first.size());
  }
  return deadline_after(std::chrono::duration<double>(seconds));
}

/// Follows the jobs that a selector matches at the start, with one watch for all.
class Sweep {
 public:
  Sweep(const Connection& connection, const std::string& selector) {
    try {
      connection.client.list({kJobs, connection.ns}, {.labels = selector}, [&](const Json& object) {
        jobs_[text_at(object, "metadata", "name")] = {object, job::parse_job(object)};
      });
    } catch (const kube::ApiError& error) {
      explain_and_throw(error);
    }
    if (jobs_.empty())
      throw Error(
          strformat("no TrainingJob in the namespace {} matches '{}'", connection.ns, selector));
    informer_.emplace(connection.client,
                      kube::InformerOptions{kJobs, {connection.ns}, {.labels = selector}},
                      kube::Informer<Json>::Handlers{
                          .project = [](const Json& found) { return found; },
                          .changed =
                              [this](const Json* before, const Json* after) {
                                note(after != nullptr ? *after : *before, after == nullptr);
                              },
                          .denied = [this](const std::string& reason) { deny(reason); }});
  }

  /// As they are once all are over, or at the deadline.
  std::vector<Snapshot> await(Deadline deadline) {
    const bool is_synced =
        informer_->wait_until_synced(std::min(deadline, deadline_after(std::chrono::seconds(30))));
    for (const Snapshot& now : is_synced ? all() : std::vector<Snapshot>()) {
      if (!informer_->find(now.job.uid)) note(now.object, true);
    }
    std::unique_lock lock(mutex_);
    const auto is_over = [](const auto& entry) { return entry.second.is_over(); };
    changed_.wait_until(lock, deadline,
                        [&] { return !denial_.empty() || std::ranges::all_of(jobs_, is_over); });
    if (!denial_.empty() && !std::ranges::all_of(jobs_, is_over)) throw Error(denial_);
    lock.unlock();
    return all();
  }

 private:
  std::vector<Snapshot> all() {
    const std::lock_guard lock(mutex_);
    std::vector<Snapshot> snapshots;
    snapshots.reserve(jobs_.size());
    for (const auto& [name, now] : jobs_) snapshots.push_back(now);
    return snapshots;
  }

  void note(const Json& object, bool is_deleted) {
    const std::lock_guard lock(mutex_);
    const auto known = jobs_.find(text_at(object, "metadata", "name"));
    if (known == jobs_.end() || known->second.job.uid != text_at(object, "metadata", "uid")) return;
    if (!known->second.is_over()) known->second = {object, job::parse_job(object), is_deleted};
    changed_.notify_all();
  }

  void deny(const std::string& reason) {
    const std::lock_guard lock(mutex_);
    denial_ = reason;
    changed_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, Snapshot> jobs_;
  std::string denial_;
  std::optional<kube::Informer<Json>> informer_;
};

Snapshot await_one(const Connection& connection, const std::string& name, Deadline deadline) {
  JobWatch watch(connection, connection.get_job(name), JobWatch::Pods::ignored);
  Snapshot now = watch.next();
  while (!now.is_over() && Clock::now() < deadline) now = watch.next(deadline);
  return now;
}

}  // namespace

int wait(const CommonOptions& common, const WaitOptions& options) {
  if (options.job.empty() == options.selector.empty())
    throw ConfigError("wait takes either a job or --selector");
  const Deadline deadline = deadline_of(options.timeout);
  const Connection connection(common);
  const std::vector<Snapshot> jobs =
      options.job.empty() ? Sweep(connection, options.selector).await(deadline)
                          : std::vector{await_one(connection, options.job, deadline)};
  int code = kExitSuccess;
  std::vector<Json> finished;
  for (const Snapshot& now : jobs) {
    if (!now.is_over()) {
      print_error(
          strformat("after {}, {} is still {}", options.timeout, now.job.name, now.summary()));
      code = kExitTimeout;
    } else if (!now.job.status.is_finished()) {
      print_error(strformat("{} was deleted before it finished", now.job.name));
      code = std::max(code, kExitError);
    } else {
      code = std::max(code, now.exit_code());
      finished.push_back(now.object);
      if (common.output.empty())
        print(strformat("{} {}\n", qualified_name(now.object), now.summary()));
    }
  }
  if (!common.output.empty() && !finished.empty()) print_objects(finished, common.output);
  return code;
}

}  // namespace rankwise::cli
