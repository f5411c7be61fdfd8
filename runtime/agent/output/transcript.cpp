#include "agent/output/transcript.h"

#include <array>
#include <charconv>
#include <csignal>
#include <cstring>
#include <set>
#include <vector>

#include "base/strformat.h"
#include "base/text.h"
#include "protocol/report_json.h"

namespace rankwise::agent {
namespace {

constexpr std::size_t kKeptBytes = 32768;
constexpr std::size_t kErrorBytes = 8192;
constexpr auto kErrorLifetime = std::chrono::seconds(30);
/// Tracebacks this close together are one chained error.
constexpr auto kChainedWithin = std::chrono::seconds(1);

constexpr std::string_view kTraceback = "Traceback (most recent call last)";
constexpr std::string_view kTerminate = "terminate called";

// From Gloo, NCCL, c10d and the runtime. A plain "Connection reset" may be any server's doing.
constexpr std::array<std::string_view, 10> kPeerErrors{"Connection closed by peer",
                                                       "gloo/transport/tcp/pair.cc",
                                                       "tcp/unbound_buffer.cc",
                                                       "connectFullMesh failed",
                                                       "ncclRemoteError",
                                                       "remote process exited",
                                                       "Watchdog caught collective",
                                                       "DistNetworkError",
                                                       "DistStoreError",
                                                       "PeerError"};
constexpr std::string_view kPortTaken = "server socket has failed to listen";
constexpr std::array<std::string_view, 4> kCollectiveFiles{
    "/torch/distributed/", "/torch/autograd/", "/torch/nn/parallel/", "/rankwise/_state.py"};

// memmem keeps up with a flood, whatever its bytes.
std::size_t find(std::string_view text, std::string_view part) {
  const void* found = ::memmem(text.data(), text.size(), part.data(), part.size());
  return found != nullptr ? static_cast<const char*>(found) - text.data() : text.npos;
}

bool contains(std::string_view text, std::string_view part) {
  return find(text, part) != text.npos;
}

bool contains_any(std::string_view text, const auto& parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return contains(text, part); });
}

bool is_peer_error(std::string_view text) {
  return contains_any(text, kPeerErrors) && !contains(text, kPortTaken);
}

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(text.size(), lines.back().size() + 1));
  }
  return lines;
}

std::optional<int> number_after(std::string_view line, std::string_view label) {
  const std::size_t at = find(line, label);
  int number = 0;
  if (at == line.npos ||
      std::from_chars(line.begin() + at + label.size(), line.end(), number).ec != std::errc()) {
    return std::nullopt;
  }
  return number;
}

bool rank_blames_peer(const std::vector<std::string_view>& lines, int rank) {
  const std::string prefix = strformat("[rank{}]:", rank);
  std::string own;
  for (const std::string_view line : lines) {
    if (line.starts_with(prefix)) own += line;
  }
  return is_peer_error(own);
}

}  // namespace

void Transcript::append(std::string_view text, Time now) {
  if (!first_output_) first_output_ = now;
  last_output_ = now;
  const std::uint64_t searched = size_ - std::min<std::uint64_t>(size_, kTraceback.size() - 1);
  recent_ += text;
  size_ += text.size();
  const std::string_view fresh = since(searched);
  const std::size_t found = std::min(find(fresh, kTraceback), find(fresh, kTerminate));
  if (found != fresh.npos && !(error_at_ && now - *error_at_ < kChainedWithin)) {
    error_at_ = now;
    error_offset_ = size_ - fresh.size() + found;
  }
  if (recent_.size() > 2 * kKeptBytes) recent_.erase(0, recent_.size() - kKeptBytes);
}

std::string_view Transcript::since(std::uint64_t size) const {
  return recent().substr(recent_.size() - std::min<std::uint64_t>(recent_.size(), size_ - size));
}

std::string Transcript::log_tail() const {
  std::string text;
  for (const std::string_view line : lines_of(since(size_ - std::min(size_, kErrorBytes)))) {
    // This list follows a stack, and would crowd it out.
    if (!line.starts_with("Extension modules: ")) text.append(line) += '\n';
  }
  text = harmless_tail(text, protocol::kMaxLogTailBytes + 1);
  text.erase(text.find_last_not_of('\n') + 1);
  const std::size_t first_break = text.find('\n');
  const bool is_cut = size_ > protocol::kMaxLogTailBytes && first_break != text.npos;
  return is_cut ? text.substr(first_break + 1) : text;
}

std::optional<Time> Transcript::error_began(Time now) const {
  const bool is_fresh =
      error_at_ && now - *error_at_ < kErrorLifetime && size_ - error_offset_ < kKeptBytes;
  return is_fresh ? error_at_ : std::nullopt;
}

bool Transcript::blames_peer(Time now) const {
  if (error_began(now)) return is_peer_error(since(error_offset_));
  return last_output_ && now - *last_output_ < kErrorLifetime &&
         is_peer_error(since(size_ - std::min(size_, kErrorBytes)));
}

std::optional<InnerFailure> inner_failure(std::string_view launcher_output) {
  const std::vector<std::string_view> lines = lines_of(launcher_output);
  std::optional<int> ours, crashed, raised, listed;
  std::set<int> ended_by_torchrun;
  for (const std::string_view line : lines) {
    if (contains(line, " rankwise error: ")) ours = number_after(line, " failed: rank ");
    if (!raised && contains(line, kTraceback)) raised = number_after(line, "[rank");
    // torchrun's summary has a block for each rank, and ends with the one that it blames.
    if (const auto rank = number_after(line, "  rank      : ")) listed = rank;
    const int signal = -number_after(line, "  exitcode  : ").value_or(0);
    if (const auto pid = number_after(line, "Sending process ")) ended_by_torchrun.insert(*pid);
    const bool is_own = !ended_by_torchrun.contains(number_after(line, "(pid: ").value_or(0));
    if (signal > 0 && signal != SIGTERM && signal != SIGABRT && is_own) crashed = listed;
  }
  if (ours >= 0) return InnerFailure{*ours};
  if (crashed >= 0) return InnerFailure{*crashed};
  if (raised >= 0 && !rank_blames_peer(lines, *raised)) return InnerFailure{*raised};
  if (listed >= 0)
    return InnerFailure{*listed,
                        raised ? rank_blames_peer(lines, *listed) : is_peer_error(launcher_output)};
  return raised >= 0 ? std::optional(InnerFailure{*raised, true}) : std::nullopt;
}

std::optional<PythonStack> python_stack(std::string_view dump) {
  // The main thread is listed last.
  const std::size_t header = dump.rfind("(most recent call first):\n");
  if (header == dump.npos) return std::nullopt;
  std::string frames;
  for (const std::string_view line : lines_of(dump.substr(header))) {
    if (line.starts_with("  File ")) frames.append(line) += '\n';
  }
  const std::string_view innermost = std::string_view(frames).substr(0, frames.find('\n'));
  return PythonStack{std::hash<std::string>()(frames), contains_any(innermost, kCollectiveFiles)};
}

}  // namespace rankwise::agent
