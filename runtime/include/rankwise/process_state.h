#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <map>
#include <optional>
#include <ranges>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "rankwise/config.h"
#include "rankwise/log.h"

namespace rankwise {

class Topology;

using Seconds = std::chrono::duration<double>;

/// Where a rank computes.
struct Device {
  /// Among the visible GPUs; empty for the CPU.
  std::optional<int> index;

  bool is_cuda() const { return index.has_value(); }
  /// As PyTorch spells it: "cpu" or "cuda:1".
  std::string name() const { return index ? "cuda:" + std::to_string(*index) : "cpu"; }
};

/// One rank's part of a sequence: `size` items from `begin`, then `padding` copies of its last
/// item.
struct Share {
  std::size_t begin = 0;
  std::size_t size = 0;
  std::size_t padding = 0;
};

template <class T>
struct Piece {
  std::vector<T> items;
  /// How many of the items are data. The rest are padding.
  std::size_t valid = 0;
};

/// This process's place in its job. Every instance is a handle to one state, which the first
/// constructor reads from the launcher's variables; partial or contradictory ones throw
/// ConfigError. Constructing connects to nothing and does not start CUDA.
///
/// All of it is thread-safe, but every rank must make the collective calls in the same order. They
/// throw TimeoutError naming the ranks that did not come, PeerError when a rank failed or is gone,
/// and Error when ranks made different calls or the caller is only a child process of a rank.
class ProcessState {
 public:
  ProcessState();

  int rank() const;
  int world_size() const;
  int local_rank() const;
  int local_world_size() const;
  int node_rank() const;
  int num_nodes() const;
  /// Counts restarts of the job, from 0.
  int attempt() const;
  /// Declared in rankwise/topology.h. It lives as long as the process.
  const Topology& topology() const;

  bool is_main_process() const { return rank() == 0; }
  bool is_local_main_process() const { return local_rank() == 0; }
  bool is_last_process() const { return rank() == world_size() - 1; }

  /// "nccl" or "gloo". Unless the job names one, this starts CUDA to look for a GPU.
  std::string backend() const;
  /// The CPU with Gloo. With NCCL, the GPU of this local rank, which becomes the calling thread's
  /// current device; ConfigError if there is none.
  Device device() const;

  /// How long collectives wait for a rank: RANKWISE_TIMEOUT seconds, else 30 minutes.
  Seconds timeout() const;
  void set_timeout(Seconds timeout) const;

  // Collectives. One rank's value may hold up to 1 GiB.
  void wait_for_everyone(std::optional<Seconds> timeout = {}) const;
  Config broadcast(const Config& value, int root = 0) const;
  std::vector<Config> all_gather(const Config& value) const;
  std::string broadcast_bytes(std::string_view bytes, int root = 0) const;
  std::vector<std::string> all_gather_bytes(std::string_view bytes) const;

  /// Collective. Rank 0, or local rank 0 of each node, runs `body` to its end before the others
  /// start it. They wait with no timeout while it lives, and throw PeerError if its `body` throws.
  void main_process_first(const std::function<void()>& body) const;
  void local_main_process_first(const std::function<void()>& body) const;

  // Each wraps a function so that it does nothing on other ranks. A result becomes an optional.
  auto on_process(auto function, int process_index) const {
    return only_if(is_process(process_index), std::move(function));
  }
  auto on_local_process(auto function, int local_process_index) const {
    return only_if(is_local_process(local_process_index), std::move(function));
  }
  auto on_main_process(auto function) const { return on_process(std::move(function), 0); }
  auto on_local_main_process(auto function) const {
    return on_local_process(std::move(function), 0);
  }
  auto on_last_process(auto function) const {
    return on_process(std::move(function), world_size() - 1);
  }
  /// Whether this is that rank. An index that no rank has throws ConfigError.
  bool is_process(int process_index) const;
  bool is_local_process(int local_process_index) const;

  /// Shares are contiguous and in rank order. Padding makes them equally long.
  Share share_of(std::size_t count, bool apply_padding = false) const;
  template <std::ranges::forward_range Items>
  auto split_between_processes(const Items& items, bool apply_padding = false) const {
    const auto count = std::ranges::distance(items);
    const Share share = share_of(count, apply_padding);
    const auto first = std::ranges::next(std::ranges::begin(items), share.begin);
    Piece<std::ranges::range_value_t<Items>> piece{{first, std::ranges::next(first, share.size)},
                                                   share.size};
    if (share.padding > 0) {
      const auto last = std::ranges::next(std::ranges::begin(items), count - 1);
      piece.items.insert(piece.items.end(), share.padding, *last);
    }
    return piece;
  }

  /// On rank 0 only, writes the values with spaces between them as a line of standard output.
  template <class... Values>
  void print(const Values&... values) const {
    if (!is_main_process()) return;
    std::ostringstream line;
    [[maybe_unused]] const char* separator = "";
    ((line << std::exchange(separator, " ") << values), ...);
    print_line(line.str());
  }
  /// Logs on rank 0, or on every rank. Each line names its rank.
  void log(LogLevel level, std::string_view message, bool main_process_only = true) const;

  /// Tells the launcher of progress, which is also this rank's heartbeat. Never blocks.
  void report(std::int64_t step, std::optional<std::int64_t> total_steps = {},
              const std::map<std::string, double>& metrics = {}) const;
  /// Collective: true on all ranks once any has received SIGTERM. The first call takes over that
  /// signal, so that it no longer ends the process.
  bool should_stop() const;

 private:
  static void print_line(const std::string& line);

  template <class Function>
  static auto only_if(bool chosen, Function function) {
    return [chosen, function = std::move(function)]<class... Args>(Args&&... arguments) mutable {
      using Result = std::invoke_result_t<Function&, Args...>;
      if constexpr (std::is_void_v<Result>) {
        if (chosen) std::invoke(function, std::forward<Args>(arguments)...);
      } else {
        std::optional<std::remove_cvref_t<Result>> result;
        if (chosen) result.emplace(std::invoke(function, std::forward<Args>(arguments)...));
        return result;
      }
    };
  }
};

}  // namespace rankwise
