#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <typeinfo>
#include <vector>

#include "rankwise/config.h"

namespace rankwise {

/// "gloo", and "nccl" if an NVIDIA GPU is visible. Does not start CUDA.
std::vector<std::string> available_backends();

struct ParallelOptions {
  /// One of `available_backends()`, or "auto". Without it, nothing else may be set.
  std::optional<std::string> backend;
  /// Spawns this many ranks here. Without it, this process joins the job that a launcher started,
  /// and none of the options below may be set.
  std::optional<int> nproc_per_node;
  /// Several nodes need `node_rank`, and `master_addr` or `init_method`.
  std::optional<int> nnodes;
  std::optional<int> node_rank;
  std::optional<std::string> master_addr;
  /// The default is a free port on one node, else 29500.
  std::optional<int> master_port;
  /// "env://", "tcp://HOST:PORT" or "file:///SHARED/PATH".
  std::optional<std::string> init_method;
  /// Added to the environment of the ranks.
  std::map<std::string, std::string> env;
  /// How often all ranks start again after one fails. The default is 0.
  std::optional<int> max_restarts;
  /// For a whole `run`, restarts included.
  std::optional<std::chrono::duration<double>> timeout;
};

namespace detail {

using RankFunction = void (*)(int local_rank, const Config& config);

std::string register_rank_function(const char* name, RankFunction function);

template <auto Function>
struct RankFunctionTag {};

template <auto Function>
inline const std::string kRankFunctionName =
    register_rank_function(typeid(RankFunctionTag<Function>).name(), Function);

}  // namespace detail

/// Runs a function on every rank: in this process, or in ranks that it spawns.
///
///     void train(int local_rank, const Config& config);
///     Parallel({.backend = "gloo", .nproc_per_node = 4}).run<train>({{"path", "/data"}});
///
/// Spawned ranks execute this program again, so `main` must call `init` first. None outlives `run`
/// or this process. Use one object from one thread at a time.
class Parallel {
 public:
  /// Starts nothing. Throws a ConfigError that names the first option that cannot be used.
  explicit Parallel(ParallelOptions options = {});

  /// Calls `Function(local_rank, config)`, and returns when every rank that it started has. In this
  /// process, what the function throws passes through. With spawned ranks it throws PeerError with
  /// the first failing rank and its error, or TimeoutError.
  ///
  /// Mentioning it registers the function before `main`, so do not call it from a static
  /// initialiser.
  template <auto Function>
  void run(const Config& config = {}) {
    run(detail::kRankFunctionName<Function>, config);
  }

 private:
  void run(const std::string& function, const Config& config);

  ParallelOptions options_;
  bool joined_ = false;
};

}  // namespace rankwise
