#include "agent/frameworks/torch.h"

#include <array>
#include <charconv>
#include <csignal>
#include <set>

#include "agent/frameworks/jax.h"
#include "agent/output/search.h"
#include "base/strformat.h"

namespace rankwise::agent {
namespace {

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

void add_torch_node_variables(Environment& environment, const LaunchOptions& options) {
  environment.emplace("TORCH_NCCL_ASYNC_ERROR_HANDLING", "1");
  // An inherited True would have every rank wait for a store that nobody hosts.
  environment["TORCHELASTIC_USE_AGENT_STORE"] = "False";
  environment["TORCHELASTIC_MAX_RESTARTS"] = std::to_string(options.restart.limit);
  environment["ROLE_NAME"] = options.role;
}

void add_torch_rank_variables(Environment& environment, const Assignment& place, int attempt,
                              int rank) {
  environment["ROLE_RANK"] = std::to_string(rank);
  environment["ROLE_WORLD_SIZE"] = std::to_string(place.world_size);
  environment["TORCHELASTIC_RESTART_COUNT"] = std::to_string(attempt);
}

bool is_peer_error(std::string_view text) {
  return (contains_any(text, kPeerErrors) || is_jax_peer_error(text)) &&
         !contains(text, kPortTaken);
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
  std::vector<std::string> frames;
  std::string all;
  for (const std::string_view line : lines_of(dump.substr(header))) {
    if (line.starts_with("  File ")) all += frames.emplace_back(line);
  }
  const bool is_in_collective = !frames.empty() && contains_any(frames.front(), kCollectiveFiles);
  constexpr std::string_view kPreload = "  File \"<rankwise preload>\"";
  while (contains(all, kPreload) && frames.size() > 1 && frames.back().starts_with("  File \"<"))
    frames.pop_back();
  return PythonStack{std::hash<std::string>()(all), is_in_collective, std::move(frames)};
}

}  // namespace rankwise::agent
