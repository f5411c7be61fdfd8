#pragma once

#include <chrono>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "net/channel.h"
#include "store/endpoint.h"
#include "store/handshake.h"
#include "store/messages.h"

namespace rankwise::store {

/// A rank's part in a round.
struct Call {
  std::string_view name;
  std::string_view value;
  /// Empty for the whole world.
  std::vector<int> members;
  /// Starts again whenever a missing rank says that it is working.
  std::chrono::duration<double> timeout{};
  /// As in Request.
  bool wants_result = true;
};

/// A rank's connection to the store. Not thread-safe.
///
/// Calls throw TimeoutError, PeerError, or Error when the ranks disagree. A call that was
/// interrupted still counts as made.
class Client {
 public:
  /// Tries until the store is there. Throws ConfigError if it refuses, else TimeoutError.
  static Client connect(const Endpoint& endpoint, const Credentials& credentials,
                        Deadline deadline);
  /// Over a socket that the store has admitted.
  explicit Client(Channel channel);

  const Fd& socket() const { return channel_.socket(); }

  /// When all members have called: the value of the lowest rank that gave one.
  std::string pick(const Call& call);
  /// When all members have called: their values.
  std::vector<std::string> gather(const Call& call);
  /// One member gives a value for each, and the others none. Returns this one's.
  std::string deal(Call call, const std::vector<std::string>& values);
  /// Makes the other members' calls throw PeerError with `call.value`. Waits for none of them.
  void fail(const Call& call);
  /// Keeps those who wait for this rank from timing out. Never blocks.
  void say_working();

 private:
  std::string run(Verb verb, const Call& call);
  RoundId send(Verb verb, const Call& call);
  std::string await_answer(const RoundId& round, const Call& call);
  std::optional<std::string> next_message(const Call& call, Deadline deadline);

  Channel channel_;
  std::map<std::vector<int>, std::uint64_t> next_sequence_;
};

}  // namespace rankwise::store
