#include "controller/agent_query.h"

#include "base/errors.h"
#include "net/socket.h"
#include "protocol/greeting.h"

namespace rankwise::controller {
namespace {

AgentQuery::Answer answer_for(int error) {
  const bool is_unreachable =
      error == ETIMEDOUT || error == EHOSTUNREACH || error == ENETUNREACH || error == EHOSTDOWN;
  // What went wrong in this process, such as a lack of descriptors, says nothing about the machine.
  if (error != ECONNREFUSED && !is_unreachable) return AgentQuery::Answer::unclear;
  return is_unreachable ? AgentQuery::Answer::silent : AgentQuery::Answer::refused;
}

}  // namespace

AgentQuery::AgentQuery(Reactor& reactor, const std::string& ip, int port,
                       std::vector<std::string> messages)
    : messages_(std::move(messages)) {
  try {
    channel_.emplace(begin_connecting(ip, port), protocol::kMaxLiveReportBytes);
    watch_.emplace(reactor, channel_->socket().get(), [this] { proceed(); });
    watch_->set_events(EPOLLOUT);
  } catch (const SystemError& error) {
    end(answer_for(error.code()));
  } catch (const Error&) {
    end(Answer::unclear);
  }
}

void AgentQuery::proceed() try {
  if (answer_ == Answer::silent) {
    if (const int error = socket_error(channel_->socket())) return end(answer_for(error));
    answer_ = Answer::mute;
    for (const std::string& message : messages_) channel_->post(message);
  }
  watch_->set_events(channel_->flush() ? EPOLLIN : EPOLLIN | EPOLLOUT);
  if (const std::optional<std::string> text = channel_->try_receive()) {
    report_ = protocol::decode_report(*text);
    end(report_ ? Answer::report : Answer::unclear);
  }
} catch (const Error&) {
  // Only a refused connection proves that the agent is gone.
  end(Answer::unclear);
}

void AgentQuery::end(Answer answer) {
  answer_ = answer;
  is_over_ = true;
  watch_.reset();
  channel_.reset();
}

}  // namespace rankwise::controller
