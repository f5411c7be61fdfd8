#include "agent/node/uplink.h"

#include <utility>

#include "agent/absence.h"
#include "base/strformat.h"

namespace rankwise::agent {

Uplink::Uplink(const LaunchOptions& options, Link& link, Time now)
    : options_(options), link_(link), heard_at_(now), acknowledged_at_(now) {
  if (options.is_newcomer()) return;
  coordinator_ = MemberId{0};
  destination_.is_own = options.node_rank == 0;
  dial(Seconds(0));
}

void Uplink::follow(const protocol::Handover& handover, Time now) {
  const protocol::Roster& roster = handover.roster;
  if (roster.term < term_) return;
  // Its own coordinator tells it the term, after any Start that is still on its way.
  if (destination_.is_own && coordinator_ == roster.coordinator && link_.is_connected()) return;
  const bool is_later = std::exchange(term_, roster.term) < roster.term;
  const bool had_address = !destination_.host.empty();
  silence_limit_ = Seconds(handover.silence_seconds);
  destination_ = {roster.coordinator == options_.member, handover.host, handover.port};
  if (coordinator_ != roster.coordinator) {
    drop(coordinator_ ? "another member coordinates" : "");
    coordinator_ = roster.coordinator;
    is_new_coordinator_ = true;
    acknowledged_at_ = now;
  } else if (!link_.is_connected() && (is_later || !had_address)) {
    loss_ =
        loss_.value_or(link_.take_loss().value_or(LinkLoss()));  // so that it dials with the news
  }
}

std::vector<protocol::Absence> Uplink::absences(Time now) const {
  if (!coordinator_ || (link_.is_connected() && now - heard_at_ < kOverdue)) return {};
  const Time acknowledged_at =
      link_.is_connected() ? after(now, -link_.silence()) : acknowledged_at_;
  return {absence_of(*coordinator_, heard_at_, acknowledged_at, has_heard_, now)};
}

std::vector<ToAgent> Uplink::take_messages(Time now) {
  std::vector<ToAgent> messages = link_.take_messages();
  if (messages.empty()) return messages;
  heard_at_ = acknowledged_at_ = now;
  has_heard_ = true;
  return messages;
}

void Uplink::learn_from(const Ping& ping) {
  if (ping.term < term_) return;
  term_ = ping.term;
  silence_limit_ = Seconds(ping.silence_seconds);
}

std::optional<LinkLoss> Uplink::take_loss() {
  if (!loss_) loss_ = link_.take_loss();
  return std::exchange(loss_, std::nullopt);
}

void Uplink::drop(std::string reason) {
  link_.close();
  loss_ = {std::move(reason)};
}

void Uplink::redial() {
  if (std::exchange(is_new_coordinator_, false)) {
    has_heard_ = false;
    heard_at_ = acknowledged_at_;
    return dial(Seconds(0));
  }
  // With a roster, the usual cause is a coordinator that gets it a moment later.
  dial(Seconds(term_ > 0 ? 0.05 : 0.5));
}

void Uplink::dial(Seconds delay) {
  const Join join{
      .node_rank = options_.takes_any_node_rank ? std::nullopt : std::optional(options_.node_rank),
      .nnodes = options_.nnodes,
      .nproc_per_node = options_.nproc_per_node,
      .launch_name = options_.launch_name,
      .says_when_ready = options_.says_when_ready(),
      .member = options_.member,
      .incarnation = options_.incarnation,
      .term = term_};
  link_.dial(destination_, join, delay);
}

Deadline Uplink::advance(Time now) {
  const Deadline next = link_.advance(now);
  if (term_ == 0 || !link_.is_connected()) return next;
  // A message is a sign of life, so the kernel need be asked only when none has come.
  if (now - heard_at_ < kOverdue / 2)
    return std::min(next, after(heard_at_, std::min(kOverdue, silence_limit_)));
  const Seconds silence = link_.silence();
  acknowledged_at_ = after(now, -silence);
  if (silence < silence_limit_)
    return std::min(next, after(now, std::max(silence_limit_ - silence, Seconds(0.01))));
  drop(strformat("its machine was silent for {:g} s", silence_limit_.count()));
  return now;
}

}  // namespace rankwise::agent
