#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/messages.h"
#include "net/reactor.h"
#include "protocol/heartbeat_page.h"

namespace rankwise::agent {

/// What one rank has said through state/heartbeat.h.
struct Heartbeat {
  std::optional<Time> first_beat, last_beat;
  Milestones milestones;
  bool blames_peer = false;
  bool has_stopped = false;
  std::optional<protocol::Progress> progress;
  std::optional<double> data_wait_share;
  std::optional<std::int64_t> saving_step;
  protocol::Safety safety;
  std::optional<protocol::Divergence> divergence;
  std::int64_t first_step = 0;
  Seconds time_saving{0};
  /// How much longer the first steps took than they would at the later pace.
  double seconds_warming_up = 0;
  std::optional<double> seconds_waited_for_peers;
};

/// Collects the heartbeat pages of one attempt. Its socket's name is new, so no other attempt's
/// ranks can reach it.
class HeartbeatReader {
 public:
  HeartbeatReader(Reactor& reactor, int local_ranks);

  const std::string& socket_name() const { return name_; }
  /// By rank.
  std::map<int, Heartbeat> read();

 private:
  struct Source {
    Fd memory;
    /// The last whole copy.
    protocol::HeartbeatPage page;

    void refresh();
  };

  void collect_pages();
  void add_source(Fd memory);

  std::size_t max_sources_;
  std::string name_;
  Fd listener_;
  Watch watch_;
  std::deque<Fd> connections_;
  std::vector<Source> sources_;
};

}  // namespace rankwise::agent
