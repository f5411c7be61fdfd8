#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/wait.h"
#include "store/messages.h"

namespace rankwise::store {

/// Shared, so that a broadcast is held once however many ranks receive it.
using Message = std::shared_ptr<const std::string>;

/// Such as "rank 3" or "ranks 1, 4-7". A long list is cut short.
std::string describe_ranks(const std::vector<int>& ranks);

/// Matches the ranks' collective calls and answers them. It does no I/O.
///
/// Every arrival gets exactly one final answer. A round that failed stays until all its living
/// members have arrived and heard of it, so the ranks stay in step and can carry on afterwards.
class Rounds {
 public:
  using Send = std::function<void(int rank, const Message& message)>;

  static constexpr std::size_t kMaxOpenRounds = 65536;

  Rounds(int world_size, Send send);

  /// Throws PeerError for a request that no correct client sends.
  void handle(int rank, const Request& request);
  void rank_left(int rank);
  bool has_left(int rank) const { return left_.at(rank); }

  /// Whether other ranks would miss the store: they are in a round of their own, or have yet to
  /// hear an error that a rank left for them.
  bool needed_without_host() const;

 private:
  struct Round {
    std::string call;
    Verb verb = Verb::pick;
    int first_rank = 0;
    /// By world rank: members that have not arrived.
    std::vector<bool> awaited;
    std::size_t awaited_count = 0;
    std::vector<int> waiting;
    /// By world rank.
    std::vector<bool> wants_result;
    std::map<int, std::string> values;
    std::size_t value_bytes = 0;
    Message failure;
    bool carries_error = false;
    Deadline next_notice;
  };
  using Entry = std::map<RoundId, Round>::iterator;

  Entry find_or_open(int rank, const Request& request);
  void arrive(int rank, const Request& request);
  void accept_value(Entry entry, int rank, const Request& request);
  void give_up(int rank, const RoundId& id);
  void pass_on_working(int rank);
  void strike_off(Entry entry, int rank);
  static void fail(Entry entry, Status status, const std::string& message);
  void answer(Entry entry);
  void deal(Entry entry);
  Message result_of(Entry entry) const;

  int world_size_;
  Send send_;
  std::vector<bool> left_;
  std::map<RoundId, Round> rounds_;
};

}  // namespace rankwise::store
