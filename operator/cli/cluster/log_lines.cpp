#include "cli/cluster/log_lines.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/strformat.h"
#include "protocol/agent_command.h"

namespace rankwise::cli {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kLongestTimestamp = 40;
constexpr std::array kRankColours{Colour::cyan, Colour::green, Colour::yellow, Colour::magenta,
                                  Colour::blue};

/// Takes the agent's "[rank N] " off the text.
std::optional<int> take_rank(std::string_view& text) {
  constexpr std::string_view kOpening = "[rank ";
  if (!text.starts_with(kOpening)) return std::nullopt;
  int rank = -1;
  const std::string_view rest(std::from_chars(text.begin() + kOpening.size(), text.end(), rank).ptr,
                              text.end());
  if (rank < 0 || !rest.starts_with("] ")) return std::nullopt;
  text = rest.substr(2);
  return rank;
}

std::optional<int> attempt_in_mark(std::string_view text) {
  int attempt = 0;
  if (!text.starts_with(protocol::kAttemptMark)) return std::nullopt;
  const auto [end, error] =
      std::from_chars(text.begin() + protocol::kAttemptMark.size(), text.end(), attempt);
  return error == std::errc() && end == text.end() ? std::optional(attempt) : std::nullopt;
}

void warn_of_rotation(const PodView& pod) {
  if (!pod.marks_start) return;
  print_warning(
      strformat("the earlier lines of {} are gone: its kubelet has rotated the log", pod.name));
}

}  // namespace

kube::Query LogCursor::begin_request() {
  repeats_left_ = in_latest_second_;
  if (!earliest_) return {{"tailLines", tail_ < 0 ? "" : std::to_string(tail_)}};
  return {{"sinceTime", format_micro_time(latest_).substr(0, 19) + "Z"}};
}

std::optional<LogLine> LogCursor::take(std::string_view raw) {
  const std::string_view stamp = raw.substr(0, std::min(raw.find(' '), kLongestTimestamp));
  const auto time = parse_time(std::string(stamp));
  if (repeats_left_ > 0 && (!time || *time <= latest_)) {
    if (time >= earliest_) --repeats_left_;  // Earlier ones were left out by `tail`.
    return std::nullopt;
  }
  repeats_left_ = 0;
  if (!time) return LogLine{latest_, std::string(raw)};  // The rest of a very long line.
  const auto second = std::chrono::floor<std::chrono::seconds>(*time);
  if (second > latest_) in_latest_second_ = 0;
  latest_ = std::max(latest_, *time);
  earliest_ = std::min(earliest_.value_or(*time), *time);
  if (latest_ < second + 1s) ++in_latest_second_;
  return LogLine{*time, std::string(raw.substr(std::min(stamp.size() + 1, raw.size())))};
}

void read_log(const kube::Client& client, const std::string& ns, const PodView& pod, bool follow,
              LogCursor& cursor, const std::function<void(LogLine)>& each) {
  kube::Query query = cursor.begin_request();
  query.insert(
      query.end(),
      {{"container", pod.container}, {"timestamps", "true"}, {"follow", follow ? "true" : ""}});
  // A follower asks again after a silence. A plain read may have to wait for a pager.
  const std::chrono::seconds patience = follow ? 5min : 24h;
  client.read_lines({kube::kPods, ns, pod.name, "log"}, query, patience, [&](std::string_view raw) {
    std::optional<LogLine> line = cursor.take(raw);
    if (!line) return;
    const bool is_start = pod.marks_start && line->text == protocol::kFirstLine;
    if (cursor.take_beginning() && !is_start) warn_of_rotation(pod);
    if (is_start || !pod.marks_start) cursor.attempt = pod.first_attempt;
    // The setup may have left its last line open.
    const bool may_mark = pod.marks_start && !line->text.starts_with("[rank ");
    const std::size_t mark =
        may_mark ? line->text.rfind(protocol::kAttemptMark) : std::string::npos;
    const std::optional<int> begun =
        mark == std::string::npos ? std::nullopt : attempt_in_mark(line->text.substr(mark));
    if (begun) {
      cursor.attempt = begun;
      line->text.resize(mark);
    }
    line->attempt = cursor.attempt;
    if (!is_start && !(begun && line->text.empty())) each(std::move(*line));
  });
  // A log that has just been rotated is empty.
  const bool must_have_begun =
      pod.started_at && std::chrono::system_clock::now() - *pod.started_at > 10s;
  if (must_have_begun && cursor.take_beginning()) warn_of_rotation(pod);
}

LogFormat::LogFormat(const job::Spec& spec, LogsOptions options, Screen screen)
    : launch_(spec.launch),
      processes_(spec.processes_per_node),
      ranks_move_(spec.elastic && spec.launch == job::Launch::ranks),
      options_(std::move(options)),
      screen_(screen) {}

bool LogFormat::wants(const PodView& pod) const {
  return options_.ranks.empty() || ranks_move_ ||
         std::ranges::any_of(options_.ranks,
                             [&](int rank) { return rank / processes_ == pod.node_rank; });
}

bool LogFormat::wants_rank(int rank) const {
  return options_.ranks.empty() || std::ranges::find(options_.ranks, rank) != options_.ranks.end();
}

std::string LogFormat::format(const PodView& pod, const LogLine& line) const {
  if (options_.attempt && line.attempt != options_.attempt) return "";
  std::string_view text = line.text;
  std::optional<int> rank;
  if (launch_ == job::Launch::ranks) {
    rank = take_rank(text);
    if (!wants_rank(rank.value_or(-1))) return "";
  } else if (launch_ == job::Launch::direct && processes_ == 1) {
    rank = pod.node_rank;
  }
  std::string label =
      rank ? screen_.paint(kRankColours.at(static_cast<unsigned>(*rank) % kRankColours.size()),
                           strformat("[rank {}]", *rank))
           : screen_.paint(Colour::dim, strformat("[node {}]", pod.node_rank));
  if (options_.timestamps) label += " " + format_micro_time(line.time);
  std::vector<std::string> pieces = split(harmless(text), '\n');
  if (pieces.empty()) pieces.emplace_back();
  std::string lines;
  for (const std::string& piece : pieces) lines += strformat("{} {}\n", label, piece);
  return lines;
}

}  // namespace rankwise::cli
