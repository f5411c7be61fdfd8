#include "agent/link/coordinator_link.h"

#include "agent/process/rank_environment.h"
#include "base/strformat.h"
#include "net/tcp_state.h"
#include "protocol/greeting.h"

namespace rankwise::agent {
namespace {

constexpr Seconds kFirstComplaint{10};
constexpr Seconds kComplaintInterval{60};

}  // namespace

CoordinatorLink::CoordinatorLink(Reactor& reactor, Console& console, const LaunchOptions& options,
                                 std::function<Fd(const Join&)> connect_own)
    : reactor_(reactor),
      console_(console),
      options_(options),
      connect_own_(std::move(connect_own)),
      join_deadline_(deadline_after(options.join_timeout.value_or(Seconds::max()))),
      next_complaint_(deadline_after(kFirstComplaint)) {}

void CoordinatorLink::dial(const Destination& destination, const Join& join, Seconds delay) {
  close();
  destination_ = destination;
  if (destination.is_own) {
    own_join_ = join;
    own_join_->master_ip = "127.0.0.1";
    return;
  }
  dialer_.emplace(reactor_, options_, destination, delay, [this, own = join](Fd socket) mutable {
    dialer_.reset();
    own.master_ip = peer_address(socket);
    own.own_ip = local_address(socket);
    if (options_.member) keep_probing(socket);
    connect(std::move(socket));
    connection_->send(encode_join(own, protocol::token_of_set(options_.token, options_.set)));
  });
}

std::optional<Destination> CoordinatorLink::remote() const {
  if (!connection_ || destination_.is_own) return std::nullopt;
  return Destination{
      .host = peer_address(connection_->socket()),
      .port = destination_.host.empty() ? agent_port_of(options_) : destination_.port};
}

Seconds CoordinatorLink::silence() const {
  return connection_ ? peer_silence(connection_->socket()) : Seconds(0);
}

void CoordinatorLink::send(const ToCoordinator& message) {
  if (connection_) connection_->send(encode(message, Clock::now()));
}

std::vector<ToAgent> CoordinatorLink::take_messages() { return std::exchange(messages_, {}); }

std::optional<LinkLoss> CoordinatorLink::take_loss() {
  return messages_.empty() ? std::exchange(loss_, std::nullopt) : std::nullopt;
}

void CoordinatorLink::close() {
  messages_.clear();
  loss_.reset();
  own_join_.reset();
  connection_.reset();
  dialer_.reset();
}

Deadline CoordinatorLink::advance(Time now) {
  if (const std::optional<Join> join = std::exchange(own_join_, std::nullopt))
    connect(connect_own_(*join));
  if (connection_ && !destination_.is_own) {
    if (now - heard_at_ >= options_.peer_timeout) read();
    if (!messages_.empty()) return now;
    if (connection_ && now - heard_at_ < options_.peer_timeout) {
      return after(heard_at_, options_.peer_timeout);
    }
    if (connection_)
      drop(strformat("it was silent for {:g} s", options_.peer_timeout.count()), true);
    return now;
  }
  return dialer_ ? advance_dialling(now) : kNoDeadline;
}

Deadline CoordinatorLink::advance_dialling(Time now) {
  if (now < std::min(join_deadline_, next_complaint_)) {
    return std::min(join_deadline_, next_complaint_);
  }
  const std::string what = strformat(
      "{}: {}",
      destination_.host.empty()
          ? strformat("node 0 at {} port {}", options_.master_addr, agent_port_of(options_))
          : strformat("the coordinator at {} port {}", destination_.host, destination_.port),
      dialer_->last_error().empty() ? last_error_ : dialer_->last_error());
  if (now >= join_deadline_) {
    close();
    loss_ = {strformat("gave up after {:g} s on {}", options_.join_timeout->count(), what), true};
  } else {
    console_.say(LogLevel::info, "waiting for " + what);
    next_complaint_ = after(now, kComplaintInterval);
  }
  return now;
}

void CoordinatorLink::connect(Fd socket) {
  heard_at_ = Clock::now();
  connection_.emplace(reactor_, Channel(std::move(socket), kMaxMessageBytes), [this] { read(); });
}

void CoordinatorLink::read() {
  try {
    while (const std::optional<std::string> text = connection_->receive()) {
      heard_at_ = Clock::now();
      messages_.push_back(decode_to_agent(*text, heard_at_));
      if (const auto* refusal = std::get_if<Refusal>(&messages_.back())) {
        last_error_ = refusal->reason;
      } else {
        next_complaint_ = after(heard_at_, kFirstComplaint);
      }
    }
  } catch (const Error& error) {
    drop(error.what());
  }
}

void CoordinatorLink::drop(const std::string& reason, bool is_silence) {
  connection_.reset();
  last_error_ = reason;
  loss_ = {.reason = reason, .is_silence = is_silence};
}

}  // namespace rankwise::agent
