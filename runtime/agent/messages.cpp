#include "agent/messages.h"

#include <array>

#include "base/strformat.h"
#include "base/text.h"
#include "protocol/greeting.h"
#include "protocol/report_json.h"

namespace rankwise::agent {
namespace {

// In the order of the variants.
constexpr std::array<std::string_view, 4> kToCoordinator{"pulse", "rankFailed", "ended",
                                                         "signalled"};
constexpr std::array<std::string_view, 8> kToAgent{"refusal", "welcome", "ping", "start",
                                                   "halt",    "charged", "stop", "finish"};
constexpr double kMaxAgeSeconds = 1e9;

// Each message lists its fields once, for both the Writer and the Reader.

void fields(Join& m, auto& field) {
  field("nodeRank", m.node_rank)("nnodes", m.nnodes)("nprocPerNode", m.nproc_per_node);
  field("masterIp", m.master_ip)("launchName", m.launch_name);
}
void fields(RankPulse& m, auto& field) {
  field("rank", m.rank)("step", m.step)("dataWaitShare", m.data_wait_share);
}
void fields(Pulse& m, auto& field) {
  field("attempt", m.attempt)("started", m.started)("ranks", m.ranks)("progress", m.progress);
  field("firstBeat", m.first_beat)("lastBeat", m.last_beat);
  field("firstOutput", m.first_output)("lastOutput", m.last_output);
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
void fields(Refusal& m, auto& field) { field("reason", m.reason)("wrongToken", m.wrong_token); }
void fields(Welcome& m, auto& field) {
  field("firstRank", m.first_rank)("worldSize", m.world_size);
  field("launchId", m.launch_id)("masterIp", m.master_ip)("nodeRank", m.node_rank);
  field("token", m.token)("storePort", m.store_port);
}
void fields(Ping&, auto&) {}
void fields(Start& m, auto& field) { field("attempt", m.attempt); }
void fields(Halt& m, auto& field) {
  field("attempt", m.attempt)("isHang", m.is_hang)("spareBefore", m.spare_before);
}
void fields(Charged& m, auto& field) { field("report", m.report)("message", m.message); }
void fields(Stop& m, auto& field) { field("signal", m.signal)("nodeRank", m.node_rank); }
void fields(Finish& m, auto& field) {
  field("report", m.report)("message", m.message)("exitCode", m.exit_code);
}

struct Writer {
  Time now;
  Config json = Config::Map();

  Writer& operator()(const char* key, auto& value) {
    json.set(key, write(value));
    return *this;
  }
  template <class T>
  Writer& operator()(const char* key, std::optional<T>& value) {
    return value ? (*this)(key, *value) : *this;
  }

  Config write(Time& time) const { return seconds_between(time, now); }
  Config write(Fate& fate) const { return static_cast<int>(fate); }
  Config write(protocol::Failure& failure) const { return protocol::failure_to_json(failure); }
  Config write(protocol::Progress& progress) const { return protocol::progress_to_json(progress); }
  Config write(protocol::Report& report) const {
    return protocol::encode_report(report, protocol::kMaxLiveReportBytes);
  }
  template <class T>
  Config write(std::vector<T>& items) const {
    Config::List list;
    for (T& item : items) list.push_back(write(item));
    return list;
  }
  template <class T>
  Config write(T& value) const {
    if constexpr (std::is_arithmetic_v<T> || std::same_as<T, std::string>) {
      return value;
    } else {
      Writer nested{now};
      fields(value, nested);
      return std::move(nested.json);
    }
  }
};

struct Reader {
  Time now;
  const Config& json;

  Reader& operator()(const char* key, auto& value) {
    read(json[key], value);
    return *this;
  }
  template <class T>
  Reader& operator()(const char* key, std::optional<T>& value) {
    return json.contains(key) ? (*this)(key, value.emplace()) : *this;
  }

  void read(const Config& from, Time& time) const {
    const double age = std::clamp(from.as<double>(), 0.0, kMaxAgeSeconds);
    time = after(now, std::chrono::duration<double>(-age));
  }
  void read(const Config& from, Fate& fate) const {
    fate =
        static_cast<Fate>(std::clamp(from.as<int>(), 0, static_cast<int>(Fate::killed_by_agent)));
  }
  void read(const Config& from, std::string& text) const {
    text = harmless_tail(from.as<std::string>(), protocol::kMaxLogTailBytes);
  }
  void read(const Config& from, protocol::Failure& failure) const {
    failure = protocol::failure_from_json(from);
  }
  void read(const Config& from, protocol::Progress& progress) const {
    progress = protocol::progress_from_json(from);
  }
  void read(const Config& from, protocol::Report& report) const {
    std::optional<protocol::Report> decoded = protocol::decode_report(from.as<std::string>());
    if (!decoded) throw ConfigError("a message holds no valid report");
    report = std::move(*decoded);
  }
  template <class T>
  void read(const Config& from, std::vector<T>& items) const {
    for (const Config& item : from.list()) read(item, items.emplace_back());
  }
  template <class T>
  void read(const Config& from, T& value) const {
    if constexpr (std::is_arithmetic_v<T>) {
      value = from.as<T>();
    } else {
      Reader nested{now, from};
      fields(value, nested);
    }
  }
};

template <class Variant>
std::string encode_variant(Variant message, const auto& names, Time now) {
  Config json = std::visit([&](auto& held) { return Writer{now}.write(held); }, message);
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
    Reader{now, json}.read(json, message);
    return message;
  }
}

}  // namespace

std::string encode_join(const Join& join, const std::string& token) {
  Join copy = join;
  return protocol::greeting(protocol::kJoinPurpose, token).set("join", Writer{}.write(copy)).dump();
}

std::string encode(const ToCoordinator& message, Time now) {
  return encode_variant(message, kToCoordinator, now);
}

std::string encode(const ToAgent& message, Time now) {
  return encode_variant(message, kToAgent, now);
}

Join decode_join(const Config& greeting) {
  Join join;
  Reader{{}, greeting}("join", join);
  return join;
}

ToCoordinator decode_to_coordinator(std::string_view text, Time now) {
  return decode_variant<ToCoordinator>(Config::parse(text), kToCoordinator, now);
}

ToAgent decode_to_agent(std::string_view text, Time now) {
  return decode_variant<ToAgent>(Config::parse(text), kToAgent, now);
}

}  // namespace rankwise::agent
