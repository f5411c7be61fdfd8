#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <string>

#include "net/channel.h"

/// How pushed code gets from the plugin to the coordinator, and from there to the other agents.
/// After the greeting, and with both ends blocking:
///
///     "give VERSION", and the archive     is answered with a problem, or with nothing
///     "take VERSION"                      is answered with the archive, or with nothing
namespace rankwise::agent {

/// The last few archives that this agent has seen. Thread-safe.
class CodeShelf {
 public:
  /// Throws ConfigError if it is no sound archive.
  void put(const std::string& version, std::string archive);
  /// That one stays, however many others come.
  void pin(const std::string& version);
  /// Null if it is not here.
  std::shared_ptr<const std::string> find(const std::string& version) const;

 private:
  mutable std::mutex mutex_;
  std::string pinned_;
  std::deque<std::pair<std::string, std::shared_ptr<const std::string>>> archives_;
};

void serve_code(Channel& channel, CodeShelf& shelf);

struct AgentAddress {
  std::string host;
  int port = 0;
  /// As protocol::token_of_set makes it.
  std::string token;
};

/// These throw Error.
void give_code(const AgentAddress& agent, const std::string& version, std::string_view archive);
std::string take_code(const AgentAddress& agent, const std::string& version);

}  // namespace rankwise::agent
