#include "store/rounds.h"

#include <algorithm>
#include <new>

#include "base/strformat.h"
#include "net/codec.h"

namespace rankwise::store {
namespace {

using namespace std::chrono_literals;

// However many ranks are working, a waiter hears of it no more often than this.
constexpr auto kNoticeInterval = 100ms;

Message share(const Reply& reply) { return std::make_shared<const std::string>(encode(reply)); }

std::vector<int> ranks_in(const std::vector<bool>& flags) {
  std::vector<int> ranks;
  for (std::size_t rank = 0; rank < flags.size(); ++rank) {
    if (flags[rank]) ranks.push_back(static_cast<int>(rank));
  }
  return ranks;
}

}  // namespace

std::string describe_ranks(const std::vector<int>& ranks) {
  constexpr std::size_t kMaxLength = 200;
  std::string text = ranks.size() == 1 ? "rank " : "ranks ";
  for (std::size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    if (text.size() > kMaxLength) return text + strformat(" and {} more", ranks.size() - first);
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    if (last == first + 1) last = first;
    text += strformat("{}{}", first == 0 ? "" : ", ", ranks[first]);
    if (last > first) text += strformat("-{}", ranks[last]);
  }
  return text;
}

Rounds::Rounds(int world_size, Send send)
    : world_size_(world_size), send_(std::move(send)), left_(world_size) {}

void Rounds::handle(int rank, const Request& request) {
  if (request.verb == Verb::working) {
    pass_on_working(rank);
  } else if (request.verb == Verb::give_up) {
    give_up(rank, request.round);
  } else {
    arrive(rank, request);
  }
}

void Rounds::rank_left(int rank) {
  left_.at(rank) = true;
  for (auto next = rounds_.begin(); next != rounds_.end();) {
    const auto entry = next++;
    strike_off(entry, rank);
    answer(entry);
  }
}

bool Rounds::needed_without_host() const {
  return std::ranges::any_of(rounds_, [](const auto& entry) {
    const auto& [id, round] = entry;
    if (round.failure) return round.carries_error;
    return !id.members.empty() && std::ranges::count(id.members, 0) == 0;
  });
}

Rounds::Entry Rounds::find_or_open(int rank, const Request& request) {
  if (const auto found = rounds_.find(request.round); found != rounds_.end()) return found;
  if (rounds_.size() >= kMaxOpenRounds) {
    throw PeerError(strformat("more than {} collectives are unfinished", kMaxOpenRounds));
  }
  const std::vector<int>& members = request.round.members;
  Round round{.call = std::string(request.call),
              .verb = request.verb,
              .first_rank = rank,
              .awaited = std::vector<bool>(world_size_, members.empty()),
              .awaited_count = members.empty() ? world_size_ : members.size(),
              .wants_result = std::vector<bool>(world_size_)};
  for (const int member : members) {
    if (member < 0 || member >= world_size_ || round.awaited[member]) {
      throw PeerError(strformat("a group cannot have the member {}", member));
    }
    round.awaited[member] = true;
  }
  if (!round.awaited[rank]) throw PeerError("a rank called on a group that it is not in");
  const auto entry = rounds_.emplace(request.round, std::move(round)).first;
  for (const int gone : ranks_in(left_)) strike_off(entry, gone);
  return entry;
}

void Rounds::arrive(int rank, const Request& request) {
  const auto entry = find_or_open(rank, request);
  Round& round = entry->second;
  if (!round.awaited[rank]) throw PeerError("a rank arrived where it was not awaited");
  round.awaited[rank] = false;
  --round.awaited_count;
  round.waiting.push_back(rank);
  round.wants_result[rank] = request.wants_result;
  try {
    if (!round.failure) accept_value(entry, rank, request);
    answer(entry);
  } catch (const std::bad_alloc&) {
    // The rank counts as arrived, so the round would otherwise end without its value.
    round.values.clear();
    fail(entry, Status::peer_failed,
         strformat("{} cannot finish: rank 0 has no memory for its {} bytes", round.call,
                   round.value_bytes));
    answer(entry);
  }
}

void Rounds::accept_value(Entry entry, int rank, const Request& request) {
  Round& round = entry->second;
  round.value_bytes += request.value.size();
  if (request.verb == Verb::fail) {
    round.carries_error = true;
    fail(entry, Status::peer_failed,
         strformat("rank {} failed in {}: {}", rank, request.call, request.value));
  } else if (request.call != round.call || request.verb != round.verb) {
    fail(entry, Status::misused,
         strformat("rank {} called {} where rank {} called {}; all ranks must make the same "
                   "collective calls in the same order",
                   rank, request.call, round.first_rank, round.call));
  } else if (round.value_bytes > kMaxValueBytes) {
    fail(entry, Status::misused,
         strformat("the values of {} are over the limit of {} bytes", round.call, kMaxValueBytes));
  } else if (!request.value.empty()) {
    round.values.emplace(rank, request.value);
  }
}

void Rounds::give_up(int rank, const RoundId& id) {
  const auto entry = rounds_.find(id);
  if (entry == rounds_.end()) return;  // its answer is already on the way
  const Round& round = entry->second;
  fail(entry, Status::timed_out,
       strformat("{} timed out on rank {}: {} did not arrive", round.call, rank,
                 describe_ranks(ranks_in(round.awaited))));
  answer(entry);
}

void Rounds::pass_on_working(int rank) {
  const Deadline now = Clock::now();
  for (auto& [id, round] : rounds_) {
    if (round.failure || !round.awaited[rank] || now < round.next_notice) continue;
    round.next_notice = now + kNoticeInterval;
    const Message notice = share({Status::keep_waiting, id});
    for (const int waiter : round.waiting) send_(waiter, notice);
  }
}

void Rounds::strike_off(Entry entry, int rank) {
  Round& round = entry->second;
  if (!round.awaited[rank]) return;
  round.awaited[rank] = false;
  --round.awaited_count;
  fail(entry, Status::peer_failed,
       strformat("{} cannot finish: rank {} has exited or lost its connection", round.call, rank));
}

void Rounds::fail(Entry entry, Status status, const std::string& message) {
  Round& round = entry->second;
  if (!round.failure) round.failure = share({status, entry->first, message});
  round.values.clear();
}

void Rounds::answer(Entry entry) {
  Round& round = entry->second;
  if (!round.failure && round.awaited_count > 0) return;
  if (!round.failure && round.verb == Verb::deal) deal(entry);
  if (round.failure) {
    for (const int waiter : round.waiting) send_(waiter, round.failure);
  } else if (round.verb != Verb::deal) {
    const Message result = result_of(entry), nothing = share({Status::done, entry->first});
    for (const int waiter : round.waiting)
      send_(waiter, round.wants_result[waiter] ? result : nothing);
  }
  round.waiting.clear();
  if (round.awaited_count == 0) rounds_.erase(entry);
}

void Rounds::deal(Entry entry) {
  const auto& [id, round] = *entry;
  std::vector<Message> hands;
  try {
    Decoder decoder(round.values.empty() ? std::string_view() : round.values.begin()->second);
    while (hands.size() < round.waiting.size())
      hands.push_back(share({Status::done, id, decoder.read<std::string_view>()}));
  } catch (const PeerError&) {
    return fail(entry, Status::misused, strformat("{} has too few values", round.call));
  }
  for (std::size_t i = 0; i < hands.size(); ++i)
    send_(id.members.empty() ? static_cast<int>(i) : id.members[i], hands[i]);
}

Message Rounds::result_of(Entry entry) const {
  const auto& [id, round] = *entry;
  if (round.verb == Verb::pick) {
    if (round.values.empty()) return share({Status::done, id});
    return share({Status::done, id, round.values.begin()->second});
  }
  std::string values;
  const int count = id.members.empty() ? world_size_ : static_cast<int>(id.members.size());
  for (int i = 0; i < count; ++i) {
    const auto found = round.values.find(id.members.empty() ? i : id.members[i]);
    pack_into(values, found == round.values.end() ? std::string_view() : found->second);
  }
  return share({Status::done, id, values});
}

}  // namespace rankwise::store
