#include "agent/process/heartbeat_reader.h"

#include <algorithm>
#include <cstring>

#include "agent/launch.h"
#include "agent/process/process_tree.h"
#include "base/system.h"
#include "base/text.h"
#include "net/descriptor_passing.h"
#include "net/socket.h"

namespace rankwise::agent {
namespace {

using Page = protocol::HeartbeatPage;

std::optional<Time> time_of(std::int64_t nanoseconds) {
  if (nanoseconds < 0) return std::nullopt;
  return Time(std::chrono::nanoseconds(nanoseconds));
}

protocol::Progress progress_of(const Page& page) {
  protocol::Progress progress{.step = page.step};
  if (page.total_steps >= 0) progress.total_steps = page.total_steps;
  for (std::size_t i = 0; i < std::min(page.metric_count, page.metrics.size()); ++i) {
    const auto& [name, value] = page.metrics.at(i);
    progress.metrics[std::string(name.data(), ::strnlen(name.data(), name.size()))] = value;
  }
  return progress;
}

double seconds_warming_up(const Page& page) {
  if (page.first_beat_at < 0 || page.first_step < 0 || page.first_new_step <= page.first_step ||
      page.step <= page.first_new_step)
    return 0;
  const auto seconds = [](std::int64_t nanoseconds) {
    return static_cast<double>(nanoseconds) / 1e9;
  };
  const double later =
      seconds(page.last_beat_at) - seconds(page.stepped_at) - seconds(page.time_saving);
  const double pace = std::max(later, 0.0) / static_cast<double>(page.step - page.first_new_step);
  return std::max(0.0, seconds(page.stepped_at) - seconds(page.first_beat_at) -
                           pace * static_cast<double>(page.first_new_step - page.first_step));
}

Heartbeat heartbeat_of(const Page& page) {
  Heartbeat heartbeat{.first_beat = time_of(page.first_beat_at),
                      .last_beat = time_of(page.last_beat_at),
                      .milestones = {time_of(page.joining_at), time_of(page.joined_at),
                                     time_of(page.resumed_at), time_of(page.stepped_at)},
                      .blames_peer = page.peer_failed_at > page.last_beat_at};
  heartbeat.has_stopped = page.stopped_at >= 0;
  if (page.step >= 0) heartbeat.progress = progress_of(page);
  if (page.saving_step >= 0) heartbeat.saving_step = page.saving_step;
  if (page.diverged_step >= 0 && page.unsound_from >= 0)
    heartbeat.divergence = {.step = page.diverged_step, .unsound_from = page.unsound_from};
  if (page.saved_step >= 0) heartbeat.safety.saved_step = page.saved_step;
  if (page.safe_step >= 0) heartbeat.safety.safe_step = page.safe_step;
  const auto& problem = page.storage_problem;
  heartbeat.safety.storage_problem =
      harmless_tail({problem.data(), ::strnlen(problem.data(), problem.size())}, problem.size());
  // A runtime that does not say leaves the time uncounted.
  heartbeat.first_step = page.first_step >= 0 ? page.first_step : page.step;
  heartbeat.time_saving = std::chrono::nanoseconds(std::max<std::int64_t>(page.time_saving, 0));
  heartbeat.seconds_warming_up = seconds_warming_up(page);
  if (page.waited_for_peers >= 0)
    heartbeat.seconds_waited_for_peers = static_cast<double>(page.waited_for_peers) / 1e9;
  if (page.waited_for_data >= 0 && page.last_beat_at > page.first_beat_at) {
    heartbeat.data_wait_share = static_cast<double>(page.waited_for_data) /
                                static_cast<double>(page.last_beat_at - page.first_beat_at);
  }
  return heartbeat;
}

}  // namespace

HeartbeatReader::HeartbeatReader(Reactor& reactor, int local_ranks)
    : max_sources_(2 * local_ranks + 64),
      name_("rankwise-agent-" + random_name()),
      listener_(listen_local(name_)),
      watch_(reactor, listener_.get(), [this] { collect_pages(); }) {}

std::map<int, Heartbeat> HeartbeatReader::read() {
  collect_pages();
  std::map<int, Heartbeat> by_rank;
  for (Source& source : sources_) {
    source.refresh();
    if (source.page.rank < 0 || source.page.rank >= kMaxRanks) continue;
    // A rank's command may run several programs, or fork. The latest to speak counts.
    const Heartbeat heartbeat = heartbeat_of(source.page);
    Heartbeat& kept = by_rank.try_emplace(static_cast<int>(source.page.rank)).first->second;
    const bool blames_peer = kept.blames_peer || heartbeat.blames_peer;
    if (heartbeat.last_beat >= kept.last_beat) kept = heartbeat;
    kept.blames_peer = blames_peer;
  }
  return by_rank;
}

void HeartbeatReader::collect_pages() {
  for (std::size_t i = 0; i < max_sources_; ++i) {
    Fd connection = accept_connection(listener_);
    if (!connection) break;
    if (is_from_a_rank(connection)) connections_.push_back(std::move(connection));
  }
  for (Fd& connection : std::exchange(connections_, {})) {
    std::optional<Parcel> parcel = receive_parcel(connection, 1);
    if (!parcel) connections_.push_back(std::move(connection));
    if (parcel && !parcel->descriptors.empty()) add_source(std::move(parcel->descriptors.front()));
  }
  while (connections_.size() > max_sources_) connections_.pop_front();
}

void HeartbeatReader::add_source(Fd memory) {
  if (sources_.size() == max_sources_) {
    for (Source& source : sources_) source.refresh();
    sources_.erase(std::ranges::min_element(
        sources_, {}, [](const Source& source) { return source.page.last_beat_at; }));
  }
  sources_.push_back({std::move(memory)});
}

// Read rather than mapped, so that a rank that truncates its page cannot crash the agent.
void HeartbeatReader::Source::refresh() {
  constexpr int kTries = 20;
  for (int i = 0; i < kTries; ++i) {
    Page before, copy, afterwards;
    for (Page* into : {&before, &copy, &afterwards}) {
      if (::pread(memory.get(), into, sizeof(Page), 0) <= 0) return;
    }
    if (copy.version != Page::kVersion) return;
    if (before.sequence % 2 == 0 && before.sequence == afterwards.sequence) {
      page = copy;
      return;
    }
    // Single fields are whole, and a rank too busy to be caught at rest is not hung.
    page.rank = copy.rank;
    page.first_beat_at = copy.first_beat_at;
    page.last_beat_at = copy.last_beat_at;
    page.step = copy.step;
  }
}

}  // namespace rankwise::agent
