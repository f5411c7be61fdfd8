#pragma once

#include <optional>
#include <vector>

#include "agent/launch.h"
#include "agent/node/seams.h"

namespace rankwise::agent {

/// Which coordinator a node follows, in which term, and whether that one is still there. Pure.
class Uplink {
 public:
  /// Dials node 0, unless this is a newcomer.
  Uplink(const LaunchOptions& options, Link& link, Time now);

  /// The latest that it has seen. From 1 on, a loss is not the end of this node.
  int term() const { return term_; }
  /// Ignores an earlier term. A change of coordinator counts as a loss.
  void follow(const protocol::Handover& handover, Time now);
  /// The coordinator, if it is overdue.
  std::vector<protocol::Absence> absences(Time now) const;

  bool is_connected() const { return link_.is_connected(); }
  void send(const ToCoordinator& message) { link_.send(message); }
  std::vector<ToAgent> take_messages(Time now);
  /// In its turn: a Start that came before it is still of the earlier term.
  void learn_from(const Ping& ping);
  /// After this, nothing is dialled until `redial`.
  std::optional<LinkLoss> take_loss();
  Time last_heard() const { return heard_at_; }
  void drop(std::string reason);
  void redial();
  void close() { link_.close(); }

  /// Returns when to call it next.
  Deadline advance(Time now);

 private:
  void dial(Seconds delay);

  const LaunchOptions& options_;
  Link& link_;
  int term_ = 0;
  Seconds silence_limit_{0};
  std::optional<MemberId> coordinator_;
  Destination destination_;
  bool is_new_coordinator_ = false;
  bool has_heard_ = false;
  Time heard_at_, acknowledged_at_;
  std::optional<LinkLoss> loss_;
};

}  // namespace rankwise::agent
