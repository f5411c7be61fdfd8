#include "agent/code/exchange.h"

#include <algorithm>

#include "agent/timing.h"
#include "net/socket.h"
#include "protocol/archive.h"
#include "protocol/code.h"
#include "protocol/greeting.h"
#include "rankwise/error.h"

namespace rankwise::agent {
namespace {

/// The one that runs, the next, and one of a push that was cut short.
constexpr std::size_t kShelved = 3;
constexpr Seconds kTimeout{60};
constexpr std::string_view kGive = "give ", kTake = "take ";

Channel ask(const AgentAddress& agent, const std::string& request, Deadline deadline) {
  Channel channel(connect_tcp(agent.host, agent.port, deadline_after(Seconds(3))),
                  protocol::kMaxCodeBytes);
  channel.send(protocol::greeting(protocol::kCodePurpose, agent.token).dump(), deadline);
  channel.receive(deadline);  // until then it takes only short messages
  channel.send(request, deadline);
  return channel;
}

std::string shelve(CodeShelf& shelf, const std::string& version, std::string archive) try {
  shelf.put(version, std::move(archive));
  return "";
} catch (const ConfigError& error) {
  return error.what();
}

}  // namespace

void CodeShelf::put(const std::string& version, std::string archive) {
  const protocol::Archive checked(archive);
  const std::lock_guard lock(mutex_);
  std::erase_if(archives_, [&](const auto& entry) { return entry.first == version; });
  if (archives_.size() == kShelved)
    archives_.erase(archives_.begin() + (archives_.front().first == pinned_ ? 1 : 0));
  archives_.emplace_back(version, std::make_shared<const std::string>(std::move(archive)));
}

void CodeShelf::pin(const std::string& version) {
  const std::lock_guard lock(mutex_);
  pinned_ = version;
}

std::shared_ptr<const std::string> CodeShelf::find(const std::string& version) const {
  const std::lock_guard lock(mutex_);
  const auto found =
      std::ranges::find_if(archives_, [&](const auto& entry) { return entry.first == version; });
  return found == archives_.end() ? nullptr : found->second;
}

void serve_code(Channel& channel, CodeShelf& shelf) try {
  const Deadline deadline = deadline_after(kTimeout);
  channel.set_max_message_bytes(protocol::kMaxCodeBytes);
  channel.send("", deadline);
  const std::string request = channel.receive(deadline);
  if (request.starts_with(kGive)) {
    channel.send(shelve(shelf, request.substr(kGive.size()), channel.receive(deadline)), deadline);
  } else if (request.starts_with(kTake)) {
    const auto archive = shelf.find(request.substr(kTake.size()));
    channel.send(archive ? *archive : std::string_view(), deadline);
  }
} catch (const Error&) {
  return;  // the other end says what went wrong
}

void give_code(const AgentAddress& agent, const std::string& version, std::string_view archive) {
  const Deadline deadline = deadline_after(kTimeout);
  Channel channel = ask(agent, std::string(kGive) + version, deadline);
  channel.send(archive, deadline);
  if (const std::string problem = channel.receive(deadline); !problem.empty()) throw Error(problem);
}

std::string take_code(const AgentAddress& agent, const std::string& version) {
  const Deadline deadline = deadline_after(kTimeout);
  std::string archive = ask(agent, std::string(kTake) + version, deadline).receive(deadline);
  if (archive.empty()) throw Error("the coordinator does not have it");
  return archive;
}

}  // namespace rankwise::agent
