#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

/// What an admitted rank and the store say to each other. Decoded views point into the message.
namespace rankwise::store {

/// For one rank's value, and for all the values of a gather together.
inline constexpr std::size_t kMaxValueBytes = std::size_t{1} << 30;
inline constexpr std::size_t kMaxMessageBytes = kMaxValueBytes + (std::size_t{32} << 20);

/// A round is one collective call: the n-th that these ranks make together.
struct RoundId {
  /// Empty for the whole world.
  std::vector<int> members;
  std::uint64_t sequence = 0;

  auto operator<=>(const RoundId&) const = default;
};

enum class Verb : std::uint8_t {
  /// Arrives, and asks for the first value that is not empty.
  pick,
  /// Arrives, and asks for every member's value.
  gather,
  /// Arrives with an error in place of a value, which fails the round for all.
  fail,
  /// The caller's time ran out.
  give_up,
  /// The caller is alive and slow on purpose. It concerns every round that waits for the caller.
  working,
  /// Arrives, and asks for its own of the values that one member has packed, one for each.
  deal,
};

struct Request {
  Verb verb = Verb::pick;
  RoundId round;
  /// The call that the user made, such as "broadcast from rank 2". All members must agree on it.
  std::string_view call;
  std::string_view value;
  /// Without it, a round that succeeds is answered with nothing. Were every rank of a large job to
  /// get every value, the bytes would grow with the square of their number.
  bool wants_result = true;
};

enum class Status : std::uint8_t { done, keep_waiting, peer_failed, timed_out, misused };

struct Reply {
  Status status = Status::done;
  RoundId round;
  /// The result, or an error message.
  std::string_view body;
};

std::string encode(const Request& request);
std::string encode(const Reply& reply);
/// These throw PeerError for bytes that are not such a message.
Request decode_request(std::string_view message);
Reply decode_reply(std::string_view message);

}  // namespace rankwise::store
