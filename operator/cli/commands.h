#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "job/render.h"
#include "kube/cluster_config.h"

/// The verbs of `kubectl rankwise`. Each returns an exit code, or throws Error for kExitError.
namespace rankwise::cli {

inline constexpr int kExitSuccess = 0;
/// The job failed, or the manifest is not valid.
inline constexpr int kExitFailure = 1;
/// The command could not do its work.
inline constexpr int kExitError = 2;
inline constexpr int kExitTimeout = 3;

/// The flags that several verbs share.
struct CommonOptions {
  kube::ConfigOptions cluster;
  std::string ns;
  std::string as_user;
  /// json, yaml, name or empty.
  std::string output;
  std::vector<std::string> files;
  bool recursive = false;
};

struct Size {
  std::optional<int> nodes;
  std::optional<int> gpus_per_node;
  std::optional<int> processes_per_node;

  /// Sets what was given in a job's spec.
  void apply_to(Json& spec) const;
};

struct SubmitOptions {
  std::string name;
  std::string image;
  Size size;
  std::vector<std::string> command;
  std::vector<std::string> scripts;
  std::string workdir;
  std::string setup;
  std::vector<std::string> preload;
  /// As the flags take them.
  std::vector<std::string> volumes, secrets;
  /// NAME=VALUE.
  std::vector<std::string> variables, labels;
  std::string cpu;
  std::string memory;
  std::string launch;
  std::string queue;
  std::optional<int> restart_limit;
  std::optional<std::int64_t> seed;
  /// none, client or server.
  std::string dry_run = "none";
  bool follow = false;
  bool replace = false;
};

struct PushOptions {
  std::string job;
  std::string workdir;
  bool no_wait = false;
};

struct InsideOptions {
  std::string job;
  std::vector<int> ranks;
  std::vector<std::string> command;
};

struct WaitOptions {
  /// One of these two.
  std::string job, selector;
  /// Such as "1h30m"; empty means none.
  std::string timeout;
};

struct LogsOptions {
  std::string job;
  bool follow = false;
  std::vector<int> ranks;
  std::optional<int> attempt;
  /// Lines for each pod; all if negative.
  int tail = -1;
  bool timestamps = false;
  std::size_t max_requests = 256;
};

struct StatusOptions {
  std::string job;
  bool watch = false;
  bool all_nodes = false;
  /// Empty means the loss.
  std::string metric;
};

int submit(const CommonOptions& common, const SubmitOptions& options);
int logs(const CommonOptions& common, const LogsOptions& options);
int status(const CommonOptions& common, const StatusOptions& options);
int push(const CommonOptions& common, const PushOptions& options);
int exec(const CommonOptions& common, const InsideOptions& options);
int stacks(const CommonOptions& common, const InsideOptions& options);
/// An empty `path` means the job's name with ".html", and "-" standard output.
int report(const CommonOptions& common, const std::string& name, std::string path);
int wait(const CommonOptions& common, const WaitOptions& options);
int set_suspended(const CommonOptions& common, const std::vector<std::string>& jobs,
                  bool suspended);

int validate(const CommonOptions& common, bool strict);
int render(const CommonOptions& common, const job::RenderOptions& options);
int run_locally(const CommonOptions& common, const Size& size);
int convert(const CommonOptions& common);

}  // namespace rankwise::cli
