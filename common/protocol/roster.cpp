#include "protocol/roster.h"

#include <algorithm>

#include "base/json_fields.h"

namespace rankwise::protocol {

static void fields(Handover& handover, auto& field) {
  field("roster", handover.roster)("host", handover.host)("port", handover.port);
  field("silenceSeconds", handover.silence_seconds);
  field("hangTimeoutSeconds", handover.hang_timeout_seconds);
  field("pushWaitSeconds", handover.push_wait_seconds);
  field.rare("secondsLost", handover.seconds_lost);
}

MemberId Roster::member_at(int node_rank) const {
  const auto found = std::ranges::lower_bound(replaced, node_rank, {}, &Seat::node_rank);
  const bool is_replaced = found != replaced.end() && found->node_rank == node_rank;
  return is_replaced ? found->member : MemberId{node_rank};
}

bool Roster::lists(MemberId member, int first_nodes) const {
  const int number = static_cast<int>(member);
  return std::ranges::count(spares, member) > 0 ||
         std::ranges::count(replaced, member, &Seat::member) > 0 ||
         (number < nodes.value_or(first_nodes) && member_at(number) == member);
}

void Roster::seat(int node_rank, MemberId member) {
  std::erase_if(replaced, [&](const Seat& seat) { return seat.node_rank == node_rank; });
  if (member == MemberId{node_rank}) return;
  replaced.insert(std::ranges::lower_bound(replaced, node_rank, {}, &Seat::node_rank),
                  {node_rank, member});
}

std::string encode_handover(const Handover& handover) { return write_json(handover).dump(); }

Handover decode_handover(std::string_view text) {
  Handover handover;
  read_json(Json::parse(text), handover);
  const Roster& roster = handover.roster;
  constexpr int kMaxCount = 1'000'000'000;
  const auto [least, most] =
      std::minmax({roster.term - 1LL, 0LL + roster.first_attempt, 0LL + roster.restarts,
                   0LL + roster.operator_charges,
                   std::min(0LL, 0LL + handover.hang_timeout_seconds.value_or(0))});
  const int nodes = roster.nodes.value_or(1);
  if (least < 0 || most > kMaxCount || nodes < 1 || nodes > kMaxElasticNodes ||
      !(handover.silence_seconds >= 1 && handover.silence_seconds <= kMaxCount)) {
    throw ConfigError("a number in the roster is out of range");
  }
  return handover;
}

}  // namespace rankwise::protocol
