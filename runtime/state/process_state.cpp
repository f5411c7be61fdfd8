#include "rankwise/process_state.h"

#include <algorithm>
#include <iostream>

#include "base/strformat.h"
#include "state/core.h"
#include "state/heartbeat.h"
#include "state/losses.h"

namespace rankwise {
namespace {

const Identity& identity() { return Core::get().settings.identity; }

void check_index(std::string_view what, int index, int size) {
  if (index >= 0 && index < size) return;
  throw ConfigError(strformat("{} must be from 0 to {}, got {}", what, size - 1, index));
}

}  // namespace

ProcessState::ProcessState() { Core::get(); }

int ProcessState::rank() const { return identity().rank; }
int ProcessState::world_size() const { return identity().world_size; }
int ProcessState::local_rank() const { return identity().local_rank; }
int ProcessState::local_world_size() const { return identity().local_world_size; }
int ProcessState::node_rank() const { return identity().node_rank; }
int ProcessState::num_nodes() const { return identity().num_nodes; }
int ProcessState::attempt() const { return Core::get().settings.attempt; }
const Topology& ProcessState::topology() const { return Core::get().settings.topology; }

Seconds ProcessState::timeout() const { return Core::get().timeout; }

void ProcessState::set_timeout(Seconds timeout) const {
  Core::get().timeout = checked_timeout("the timeout", timeout);
}

bool ProcessState::is_process(int process_index) const {
  check_index("process_index", process_index, world_size());
  return rank() == process_index;
}

bool ProcessState::is_local_process(int local_process_index) const {
  // Another node may hold more ranks than this one.
  check_index("local_process_index", local_process_index, world_size() - num_nodes() + 1);
  return local_rank() == local_process_index;
}

Share ProcessState::share_of(std::size_t count, bool apply_padding) const {
  const auto index = static_cast<std::size_t>(rank());
  const std::size_t least = count / world_size();
  const std::size_t longer_shares = count % world_size();
  return {.begin = (index * least) + std::min(index, longer_shares),
          .size = least + (index < longer_shares ? 1 : 0),
          .padding = apply_padding && longer_shares > 0 && index >= longer_shares ? 1U : 0U};
}

void ProcessState::print_line(const std::string& line) { std::cout << line + '\n' << std::flush; }

void ProcessState::log(LogLevel level, std::string_view message, bool main_process_only) const {
  if (!main_process_only || is_main_process()) rankwise::log(level, message);
}

void ProcessState::report(std::int64_t step, std::optional<std::int64_t> total_steps,
                          const std::map<std::string, double>& metrics) const {
  heartbeat::send_progress(step, total_steps, metrics);
  note_losses(step, total_steps, metrics);
}

}  // namespace rankwise
