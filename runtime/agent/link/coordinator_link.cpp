#include "agent/link/coordinator_link.h"

#include "agent/process/rank_environment.h"
#include "base/strformat.h"
#include "protocol/greeting.h"

namespace rankwise::agent {
namespace {

constexpr Seconds kRedialDelay{0.5};
constexpr Seconds kFirstComplaint{10};
constexpr Seconds kComplaintInterval{60};

}  // namespace

Join join_of(const LaunchOptions& options, std::string master_ip) {
  return {options.takes_any_node_rank ? std::nullopt : std::optional(options.node_rank),
          options.nnodes, options.nproc_per_node, std::move(master_ip), options.launch_name};
}

CoordinatorLink::CoordinatorLink(Reactor& reactor, Console& console, const LaunchOptions& options,
                                 Fd own_socket)
    : reactor_(reactor),
      console_(console),
      options_(options),
      join_deadline_(deadline_after(options.join_timeout.value_or(Seconds::max()))),
      next_complaint_(deadline_after(kFirstComplaint)) {
  if (own_socket) {
    connect(std::move(own_socket));
  } else {
    dial(Seconds(0));
  }
}

void CoordinatorLink::send(const ToCoordinator& message) {
  if (connection_) connection_->send(encode(message, Clock::now()));
}

std::vector<ToAgent> CoordinatorLink::take_messages() { return std::exchange(messages_, {}); }

void CoordinatorLink::close() {
  connection_.reset();
  dialer_.reset();
}

Deadline CoordinatorLink::advance(Time now) {
  if (connection_ && options_.node_rank != 0) {
    if (now - heard_at_ >= options_.peer_timeout) read();
    if (connection_ && now - heard_at_ < options_.peer_timeout) {
      return after(heard_at_, options_.peer_timeout);
    }
    if (connection_) drop(strformat("it was silent for {:g} s", options_.peer_timeout.count()));
    return now;
  }
  return dialer_ ? advance_dialling(now) : kNoDeadline;
}

Deadline CoordinatorLink::advance_dialling(Time now) {
  if (now < std::min(join_deadline_, next_complaint_)) {
    return std::min(join_deadline_, next_complaint_);
  }
  const std::string what =
      strformat("node 0 at {} port {}: {}", options_.master_addr, agent_port_of(options_),
                dialer_->last_error().empty() ? last_error_ : dialer_->last_error());
  if (now >= join_deadline_) {
    close();
    loss_ = strformat("gave up after {:g} s on {}", options_.join_timeout->count(), what);
  } else {
    console_.say(LogLevel::info, "waiting for " + what);
    next_complaint_ = after(now, kComplaintInterval);
  }
  return now;
}

void CoordinatorLink::dial(Seconds delay) {
  dialer_.emplace(reactor_, options_, delay, [this](Fd socket) {
    dialer_.reset();
    const Join join = join_of(options_, peer_address(socket));
    connect(std::move(socket));
    connection_->send(encode_join(join, protocol::token_of_set(options_.token, options_.set)));
  });
}

void CoordinatorLink::connect(Fd socket) {
  heard_at_ = Clock::now();
  connection_.emplace(reactor_, Channel(std::move(socket), kMaxMessageBytes), [this] { read(); });
}

void CoordinatorLink::read() {
  try {
    while (const std::optional<std::string> text = connection_->receive()) {
      heard_at_ = Clock::now();
      ToAgent message = decode_to_agent(*text, heard_at_);
      // A cluster's DNS can still point at the previous set of pods.
      const auto* refusal = std::get_if<Refusal>(&message);
      if (refusal != nullptr && refusal->wrong_token && options_.in_pod) {
        return drop(refusal->reason);
      }
      has_started_ = has_started_ || std::holds_alternative<Start>(message);
      messages_.push_back(std::move(message));
    }
  } catch (const Error& error) {
    drop(error.what());
  }
}

void CoordinatorLink::drop(const std::string& reason) {
  connection_.reset();
  last_error_ = reason;
  if (has_started_) {
    loss_ = "node 0 was lost: " + reason;
  } else {
    dial(kRedialDelay);
  }
}

}  // namespace rankwise::agent
