#pragma once

#include <optional>
#include <string>
#include <vector>

#include "job/reconcile.h"
#include "net/channel.h"
#include "net/reactor.h"

namespace rankwise::controller {

/// One question to one agent, which never blocks. It tells a machine that is silent from one whose
/// agent is gone or frozen.
class AgentQuery {
 public:
  using Answer = job::Contact::Answer;

  /// Sends `messages` once it has connected.
  AgentQuery(Reactor& reactor, const std::string& ip, int port, std::vector<std::string> messages);

  bool is_over() const { return is_over_; }
  /// So far, which is the result if the time is up.
  Answer answer() const { return answer_; }
  /// With Answer::report.
  std::optional<protocol::Report>& report() { return report_; }

 private:
  void proceed();
  void end(Answer answer);

  std::vector<std::string> messages_;
  std::optional<Channel> channel_;
  std::optional<Watch> watch_;
  Answer answer_ = Answer::silent;
  std::optional<protocol::Report> report_;
  bool is_over_ = false;
};

}  // namespace rankwise::controller
