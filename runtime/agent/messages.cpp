#include "agent/messages.h"

#include <array>

#include "base/strformat.h"
#include "base/text.h"
#include "protocol/greeting.h"
#include "protocol/report_json.h"

namespace rankwise::agent {
namespace {

// In the order of the variants.
constexpr std::array kToCoordinator{"pulse",     "rankFailed", "ended",
                                    "signalled", "ready",      "holdings"};
constexpr std::array kToAgent{"refusal", "ping",   "start", "halt",        "charged",
                              "stop",    "finish", "check", "restartTimes"};
constexpr std::array<std::string_view, 3> kFates{"succeeded", "failed", "killedByAgent"};

struct MessageStyle : JsonStyle {
  Time now;

  Json write(Time time) const { return seconds_between(time, now); }
  void read(const Json& json, Time& time) const {
    constexpr double kMaxAgeSeconds = 1e9;
    time = after(now, Seconds(-std::clamp(json.as<double>(), 0.0, kMaxAgeSeconds)));
  }
  static void read(const Json& json, std::string& text) {
    text = harmless_tail(json.as<std::string>(), protocol::kMaxLogTailBytes);
  }
};

}  // namespace

static const auto& names_of(Fate) { return kFates; }

void fields(Join& m, auto& field) {
  field("nodeRank", m.node_rank)("nnodes", m.nnodes)("nprocPerNode", m.nproc_per_node);
  field("masterIp", m.master_ip)("launchName", m.launch_name);
  field.rare("saysWhenReady", m.says_when_ready);
  field("member", m.member)("incarnation", m.incarnation)("term", m.term)("ownIp", m.own_ip);
}
void fields(Ready& m, auto& field) {
  field("attempt", m.attempt)("report", m.report)("launchId", m.launch_id);
  field("interruptedAt", m.interrupted_at).rare("work", m.work).rare("checks", m.checks);
}
void fields(Holdings& m, auto& field) { field("vaults", m.vaults); }
void fields(RankPulse& m, auto& field) {
  field("rank", m.rank)("step", m.step)("dataWaitShare", m.data_wait_share);
  field("waitedForPeers", m.seconds_waited_for_peers);
}
void fields(Milestones& m, auto& field) {
  field("joining", m.joining)("joined", m.joined)("resumed", m.resumed)("stepped", m.stepped);
}
void fields(Pulse& m, auto& field) {
  field("attempt", m.attempt)("started", m.started)("ranks", m.ranks)("progress", m.progress);
  field("firstBeat", m.first_beat)("lastBeat", m.last_beat)("milestones", m.milestones);
  field("firstOutput", m.first_output)("lastOutput", m.last_output).rare("lastWords", m.last_words);
}
void fields(RankFailed& m, auto& field) {
  field("attempt", m.attempt)("firstSign", m.first_sign);
  field("blamesPeer", m.blames_peer)("isConclusive", m.is_conclusive);
}
void fields(RankEnd& m, auto& field) {
  field("fate", m.fate)("failure", m.failure)("description", m.description);
  field("firstSign", m.first_sign)("blamesPeer", m.blames_peer);
  field("wasFrozen", m.was_frozen)("wasInCollective", m.was_in_collective);
  field("stack", m.stack)("step", m.step)("lastProgress", m.last_progress);
}
void fields(Ended& m, auto& field) {
  field("attempt", m.attempt)("ranks", m.ranks)("savingStep", m.saving_step);
}
void fields(Signalled& m, auto& field) { field("signal", m.signal); }
void fields(Refusal& m, auto& field) {
  field("reason", m.reason)("wrongToken", m.wrong_token).rare("isBehind", m.is_behind);
}
void fields(Assignment& m, auto& field) {
  field("nodeRank", m.node_rank)("firstRank", m.first_rank)("worldSize", m.world_size);
  field("masterIp", m.master_ip)("launchId", m.launch_id)("token", m.token);
  field("nnodes", m.nnodes)("storePort", m.store_port).rare("work", m.work);
  field.rare("divergences", m.divergences)
      .rare("formerVaults", m.former_vaults)
      .rare("code", m.code)
      .rare("codeRevision", m.code_revision);
  field("term", m.term)("followsALoss", m.follows_a_loss)("masterHasMoved", m.master_has_moved);
}
void fields(Ping& m, auto& field) {
  field("term", m.term)("silenceSeconds", m.silence_seconds).rare("code", m.code);
}
void fields(Start& m, auto& field) { field("attempt", m.attempt)("assignment", m.assignment); }
void fields(Halt& m, auto& field) {
  field("attempt", m.attempt)("isHang", m.is_hang)("spareBefore", m.spare_before);
}
void fields(Charged& m, auto& field) { field("report", m.report)("message", m.message); }
void fields(Stop& m, auto& field) {
  field("signal", m.signal)("nodeRank", m.node_rank)("attempt", m.attempt);
  field("stepSeconds", m.step_seconds);
}
void fields(Check& m, auto& field) { field("number", m.number); }
void fields(Finish& m, auto& field) {
  field("report", m.report)("message", m.message)("exitCode", m.exit_code);
}

namespace {

template <class Variant>
std::string encode_variant(const Variant& message, const auto& names, Time now) {
  Json json = std::visit([&](const auto& held) { return write_json(held, MessageStyle{{}, now}); },
                         message);
  return json.set("type", names.at(message.index())).dump();
}

template <class Variant, std::size_t kIndex = 0>
Variant decode_variant(const Config& json, const auto& names, Time now) {
  const auto type = json.get<std::string>("type");
  if constexpr (kIndex == std::variant_size_v<Variant>) {
    throw ConfigError(strformat("unknown message \"{}\"", harmless_tail(type, 40)));
  } else {
    if (type != names[kIndex]) return decode_variant<Variant, kIndex + 1>(json, names, now);
    std::variant_alternative_t<kIndex, Variant> message;
    read_json(json, message, MessageStyle{{}, now});
    return message;
  }
}

}  // namespace

std::string encode_join(const Join& join, const std::string& token) {
  return protocol::greeting(protocol::kJoinPurpose, token).set("join", write_json(join)).dump();
}

std::string encode(const ToCoordinator& message, Time now) {
  return encode_variant(message, kToCoordinator, now);
}

std::string encode(const ToAgent& message, Time now) {
  return encode_variant(message, kToAgent, now);
}

Join decode_join(const Config& greeting) {
  Join join;
  read_json(greeting["join"], join, MessageStyle());
  return join;
}

ToCoordinator decode_to_coordinator(std::string_view text, Time now) {
  return decode_variant<ToCoordinator>(Config::parse(text), kToCoordinator, now);
}

ToAgent decode_to_agent(std::string_view text, Time now) {
  return decode_variant<ToAgent>(Config::parse(text), kToAgent, now);
}

}  // namespace rankwise::agent
