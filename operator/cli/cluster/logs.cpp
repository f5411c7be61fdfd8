#include "cli/cluster/logs.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <limits>
#include <map>
#include <set>

#include "base/strformat.h"
#include "cli/cluster/history.h"
#include "cli/cluster/log_followers.h"
#include "cli/cluster/log_merge.h"

namespace rankwise::cli {
namespace {

using namespace std::chrono_literals;
using Cursors = std::map<std::string, LogCursor>;

/// After the job's end, for a pod whose node no longer answers.
constexpr auto kLastSilence = 15s;

LogFormat format_for(const Snapshot& now, const LogsOptions& options) {
  return {now.job.spec, options, Screen::of(STDOUT_FILENO)};
}

void check_choice(const job::Job& job, const LogsOptions& options) {
  if (options.attempt && (options.attempt < 0 || options.attempt > job.status.attempt)) {
    throw ConfigError(strformat("{} has had attempts 0 to {}, and no attempt {}", job.name,
                                job.status.attempt, *options.attempt));
  }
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
  std::erase_if(pods, [&](const PodView& pod) {
    return !pod.has_started || pod.is_spare || !format.wants(pod);
  });
  // The pods of an old set may linger beside their successors, which must not end a follower.
  std::set<int> nodes;
  for (const PodView& pod : pods) nodes.insert(pod.node_rank);
  if (nodes.size() <= options.max_requests) return pods;
  throw ConfigError(strformat(
      "{} pods are more than the limit of {}: pick some with --rank, or raise --max-log-requests",
      nodes.size(), options.max_requests));
}

/// Of the lines with which a rotated log begins: the one before its first mark, or else the last.
int attempt_at_beginning(const kube::Client& client, const Snapshot& now, const PodView& pod) {
  LogCursor cursor(std::numeric_limits<int>::max());
  std::optional<int> first;
  read_log(client, now.job.ns, pod, false, cursor,
           [&](const LogLine& line) { first = first ? first : line.attempt; });
  first = first ? first : cursor.attempt;
  return first ? std::max(*first - 1, pod.first_attempt) : now.job.status.attempt;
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
      if (options.attempt)
        cursors.at(pods[i].uid).attempt =
            attempt_at_beginning(connection.client.with_stop(stop), now, pods[i]);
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

}  // namespace

Snapshot follow_logs(const Connection& connection, const Json& object, const LogsOptions& options) {
  JobWatch watch(connection, object, JobWatch::Pods::followed);
  Snapshot now = watch.next();
  Cursors cursors;
  print_so_far(connection, now, options, cursors);
  LogFollowers followers(connection, watch);
  const auto follow_new_pods = [&](const Snapshot& seen) {
    for (const PodView& pod : readable_pods(seen, options)) {
      followers.add(pod, format_for(seen, options), cursors[pod.uid]);
    }
  };
  for (std::string told; !now.is_over(); now = watch.next()) {
    if (std::exchange(told, now.summary()) != now.summary()) print_note(now.job.name + " " + told);
    follow_new_pods(now);
    followers.tidy();
  }
  // The job and its pods come by two watches, so its last pods may not have arrived yet.
  if (!now.deleted) follow_new_pods(snapshot_of(connection, now.object));
  const Deadline ended = Clock::now();
  while (followers.tidy() &&
         Clock::now() < std::max(ended, followers.last_heard()) + kLastSilence) {
    watch.next(Clock::now() + 1s);
  }
  print_note(now.job.name + " " + now.summary());
  return now;
}

int logs(const CommonOptions& common, const LogsOptions& options) {
  const Connection connection(common);
  const Json object = connection.get_job(options.job);
  check_choice(job::parse_job(object), options);
  const Snapshot now = snapshot_of(connection, object);
  const bool has_gone_pods =
      options.tail < 0 && print_gone_pods(now, read_history(connection, now.job), options);
  if (options.follow) {
    follow_logs(connection, object, options);
    return kExitSuccess;
  }
  Cursors cursors;
  const bool is_whole = print_so_far(connection, now, options, cursors);
  if (cursors.empty() && !has_gone_pods)
    print_note(strformat("no pod has a log: {} is {}", now.job.name, now.summary()));
  return is_whole ? kExitSuccess : kExitError;
}

}  // namespace rankwise::cli
