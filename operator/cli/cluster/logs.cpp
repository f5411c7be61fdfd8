#include "cli/cluster/logs.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <set>
#include <thread>

#include "base/strformat.h"
#include "cli/cluster/log_merge.h"
#include "kube/backoff.h"

namespace rankwise::cli {
namespace {

using namespace std::chrono_literals;
using Cursors = std::map<std::string, LogCursor>;

constexpr kube::Backoff kRetry{250ms, 5s};
/// After the job's end, for a pod whose node no longer answers.
constexpr auto kLastSilence = 15s;

LogFormat format_for(const Snapshot& now, const LogsOptions& options) {
  return {now.job.spec, options, Screen::of(STDOUT_FILENO)};
}

void check_ranks(const job::Job& job, const LogsOptions& options) {
  const int ranks = job.spec.nodes * job.spec.processes_per_node;
  for (const int rank : options.ranks) {
    if (rank >= 0 && rank < ranks) continue;
    throw ConfigError(strformat("{} has ranks 0 to {}, and no rank {}", job.name, ranks - 1, rank));
  }
  if (!options.ranks.empty() && job.spec.launch != job::Launch::ranks &&
      job.spec.processes_per_node > 1) {
    print_warning(strformat("with launch {}, lines carry no rank: showing the rank's whole pod",
                            name_of(job.spec.launch)));
  }
}

std::vector<PodView> readable_pods(const Snapshot& now, const LogsOptions& options) {
  const LogFormat format = format_for(now, options);
  std::vector<PodView> pods = now.pods;
  std::erase_if(pods, [&](const PodView& pod) { return !pod.has_started || !format.wants(pod); });
  if (pods.size() <= options.max_requests) return pods;
  throw ConfigError(strformat(
      "{} pods are more than the limit of {}: pick some with --rank, or raise --max-log-requests",
      pods.size(), options.max_requests));
}

/// Prints what the pods have written so far, merged. False if some log could not be read.
bool print_so_far(const Connection& connection, const Snapshot& now, const LogsOptions& options,
                  Cursors& cursors) {
  const std::vector<PodView> pods = readable_pods(now, options);
  const LogFormat format = format_for(now, options);
  for (const PodView& pod : pods) cursors.emplace(pod.uid, LogCursor(options.tail));
  std::atomic<bool> is_whole = true;
  const auto read = [&](std::size_t i, const LineSink& sink, const std::stop_token& stop) {
    try {
      read_log(connection.client.with_stop(stop), connection.ns, pods[i], false,
               cursors.at(pods[i].uid), sink);
    } catch (const Error& error) {
      if (!stop.stop_requested())
        print_warning(strformat("cannot read the log of {}: {}", pods[i].name, error.what()));
      is_whole = false;
    }
  };
  merge_by_time(pods.size(), read,
                [&](std::size_t i, const LogLine& line) { print(format.format(pods[i], line)); });
  return is_whole;
}

/// A thread for each pod that has started.
class Followers {
 public:
  Followers(const Connection& connection, JobWatch& watch)
      : connection_(connection), watch_(watch) {}

  void add(const PodView& pod, const LogFormat& format, const LogCursor& cursor) {
    if (!known_.insert(pod.uid).second) return;
    Follower& follower = followers_[pod.uid];
    last_heard_ = Clock::now();
    follower.thread = std::jthread([=, this, &follower](const std::stop_token& stop) {
      try {
        follow(pod, format, cursor, stop);
      } catch (const std::exception& error) {
        follower.failure = error.what();
      }
      follower.is_done = true;
      watch_.wake();
    });
  }

  /// Whether any is still reading. Throws what one of them could not get past.
  bool tidy() {
    std::erase_if(followers_, [](const auto& entry) {
      if (!entry.second.is_done) return false;
      if (!entry.second.failure.empty()) throw Error(entry.second.failure);
      return true;
    });
    return !followers_.empty();
  }

  Deadline last_heard() const { return is_printing_ > 0 ? Clock::now() : last_heard_.load(); }

 private:
  struct Follower {
    std::string failure;
    std::atomic<bool> is_done = false;
    std::jthread thread;
  };

  void follow(const PodView& pod, const LogFormat& format, LogCursor cursor,
              const std::stop_token& stop) {
    const auto show = [&](const LogLine& line) {
      ++is_printing_;  // A pager may hold this up for long.
      print(format.format(pod, line));
      last_heard_ = Clock::now();
      --is_printing_;
    };
    // A stream also closes when a server restarts, so only one begun after the exit is surely
    // whole.
    for (int failures = 0; const auto latest = watch_.pod(pod.uid);) {
      try {
        read_log(connection_.client.with_stop(stop), connection_.ns, pod, true, cursor, show);
        if (latest->has_ended) return;
        failures = 0;
      } catch (const kube::ApiError& error) {
        if (error.code() == 401 || error.code() == 403) throw;
        if (++failures == 3)
          print_warning(strformat("cannot read the log of {}: {}", pod.name, error.what()));
      } catch (const kube::TransportError& error) {
        if (++failures == 3)
          print_warning(strformat("cannot read the log of {}: {}", pod.name, error.what()));
      }
      if (!kube::pause(kRetry.delay(failures), stop)) return;
    }
  }

  const Connection& connection_;
  JobWatch& watch_;
  std::atomic<Deadline> last_heard_ = Clock::now();
  std::atomic<int> is_printing_ = 0;
  std::set<std::string> known_;
  std::map<std::string, Follower> followers_;
};

}  // namespace

Snapshot follow_logs(const Connection& connection, const Json& object, const LogsOptions& options) {
  JobWatch watch(connection, object, JobWatch::Pods::followed);
  Snapshot now = watch.next();
  Cursors cursors;
  print_so_far(connection, now, options, cursors);
  Followers followers(connection, watch);
  std::string told;
  for (Deadline seen_going = Clock::now();; now = watch.next(Clock::now() + 1s)) {
    // The job and its pods come by two watches, so the last pods may not have arrived yet.
    if (now.is_over() && !now.deleted) now.pods = snapshot_of(connection, now.object).pods;
    for (const PodView& pod : readable_pods(now, options)) {
      followers.add(pod, format_for(now, options), cursors[pod.uid]);
    }
    const bool is_reading = followers.tidy();
    if (!now.is_over()) {
      seen_going = Clock::now();
      if (std::exchange(told, now.summary()) != now.summary())
        print_note(now.job.name + " " + told);
    } else if (!is_reading ||
               Clock::now() > std::max(seen_going, followers.last_heard()) + kLastSilence) {
      print_note(now.job.name + " " + now.summary());
      return now;
    }
  }
}

int logs(const CommonOptions& common, const LogsOptions& options) {
  const Connection connection(common);
  const Json object = connection.get_job(options.job);
  check_ranks(job::parse_job(object), options);
  if (options.follow) {
    follow_logs(connection, object, options);
    return kExitSuccess;
  }
  const Snapshot now = snapshot_of(connection, object);
  Cursors cursors;
  const bool is_whole = print_so_far(connection, now, options, cursors);
  if (cursors.empty())
    print_note(strformat("no pod has a log: {} is {}", now.job.name, now.summary()));
  return is_whole ? kExitSuccess : kExitError;
}

}  // namespace rankwise::cli
