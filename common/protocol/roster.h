#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/code.h"

/// Who belongs to a set. Only the operator writes a roster; it stores each before it hands it out.
namespace rankwise::protocol {

/// Who an agent is, for as long as it lives. A set's first members have their node ranks, and each
/// later pod has the next number.
enum class MemberId : int {};

inline constexpr int kMaxSpares = 100;
/// All but one of them may be waiting to join, and a report lists those.
inline constexpr int kMaxElasticNodes = 1024;
inline constexpr std::size_t kMaxHandoverBytes = 1 << 20;

struct Seat {
  int node_rank = 0;
  MemberId member{};

  bool operator==(const Seat&) const = default;
};

struct Roster {
  /// From 1. Agents that have had no roster are at term 0, in which any loss ends the set.
  int term = 1;
  /// The node ranks that their first members no longer hold, in order.
  std::vector<Seat> replaced;
  /// All that hold no node rank.
  std::vector<MemberId> spares;
  /// A spare that coordinates only ends the attempt, and the next roster names another.
  MemberId coordinator{};
  /// How many node ranks there are. Unset: as many as the set began with.
  std::optional<int> nodes;
  /// Spares that have given up a node rank, and may hold snapshots that the members need.
  std::vector<MemberId> former;
  /// What the next attempt runs, in a job with a workspace.
  std::optional<Code> code;

  /// The least number for the first attempt of these members.
  int first_attempt = 0;
  /// The job's restarts when the members last changed, and how many of them the operator charged
  /// in this set. Agents count the rest, so neither's charge can hide the other's.
  int restarts = 0;
  int operator_charges = 0;

  MemberId member_at(int node_rank) const;
  /// As a member or a spare, in a set that began with `first_nodes`.
  bool lists(MemberId member, int first_nodes) const;
  void seat(int node_rank, MemberId member);
  bool operator==(const Roster&) const = default;
};

/// A roster as one agent gets it.
struct Handover {
  Roster roster;
  /// Where the coordinator listens.
  std::string host;
  int port = 0;
  /// `restart.silenceSeconds`.
  double silence_seconds = 5;
  /// `restart.hangTimeoutSeconds`, or 0 for none. Unset, the agent's flag holds.
  std::optional<int> hang_timeout_seconds;
  /// While the code is new: how long the job waits for another push if it fails at once.
  std::optional<int> push_wait_seconds;
  /// As far as this set's coordinators have reported it, for a new one to go on from.
  double seconds_lost = 0;

  bool operator==(const Handover&) const = default;
};

void fields(Seat& seat, auto& field) { field("nodeRank", seat.node_rank)("member", seat.member); }

void fields(Roster& roster, auto& field) {
  field("term", roster.term)("replaced", roster.replaced)("spares", roster.spares);
  field("coordinator", roster.coordinator)("firstAttempt", roster.first_attempt);
  field("restarts", roster.restarts)("operatorCharges", roster.operator_charges);
  field("nodes", roster.nodes)("former", roster.former)("code", roster.code);
}

std::string encode_handover(const Handover& handover);
/// Throws ConfigError.
Handover decode_handover(std::string_view text);

}  // namespace rankwise::protocol
