#include "agent/node/member.h"

namespace rankwise::agent {

Member::Member(const LaunchOptions& options, const Assignment& shared, Machine& machine, Link& link,
               Time now, Seconds wall_offset)
    : options_(options),
      settings_{.nnodes = options.nnodes,
                .first_attempt = options.first_attempt,
                .restart = options.restart,
                .join_timeout = options.join_timeout,
                .peer_timeout = options.peer_timeout,
                .launch_name = options.launch_name,
                .shared = shared,
                .own = options.member.value_or(MemberId{0}),
                .has_health_check = !options.health_check.empty(),
                .wall_offset = wall_offset},
      node_(options, machine, link, now) {
  if (options.node_rank == 0 && !options.is_newcomer()) coordinator_.emplace(settings_, now);
}

void Member::follow(const protocol::Handover& handover, Time now) {
  const int term = std::max(node_.term(), coordinator_ ? coordinator_->term() : 0);
  if (!options_.member || handover.roster.term < term) return;
  if (handover.roster.coordinator == options_.member) {
    if (!coordinator_) coordinator_.emplace(settings_, now);
    if (!coordinator_->follow(handover, now)) return;
  } else if (coordinator_) {
    if (!handover.roster.lists(*options_.member, options_.nnodes))
      return node_.abandon("this member was retired");
    coordinator_.reset();
  }
  node_.follow(handover, now);
}

protocol::Report Member::report(Time now) const {
  protocol::Report report = coordinator_ ? coordinator_->report() : node_.report(now);
  report.member = options_.member;
  if (report.last_output.empty()) report.last_output = node_.last_words();
  if (coordinator_ && coordinator_->has_roster()) {
    report.presence = coordinator_->presence(now);
    report.presence->has_left = node_.result().has_value();
  }
  return report;
}

}  // namespace rankwise::agent
