#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "rankwise/config.h"

/// Who may write to a directory. These are the rules; ownership.h applies them to storage.
namespace rankwise::checkpoint {

/// Rank 0 of a launch.
struct Claimant {
  /// "<namespace>/<name>"; empty outside Kubernetes, and under an operator that does not give it.
  std::string job;
  /// Changes when the job is applied again; empty outside Kubernetes.
  std::string job_key;
  std::int64_t set = 0;
  /// Of its set's roster.
  std::int64_t term = 0;
  std::string launch;
  int attempt = 0;

  std::string host;
  /// Equal where process ids mean the same: one boot of one machine, and one namespace.
  std::string process_space;
  int process = 0;
  std::string process_start;
  /// The directory as it names it.
  std::string location;
  /// Random for each Checkpoints, which shares it, and so its claim, with its vault.
  std::string writer;

  /// Throws ConfigError if RANKWISE_SET is malformed.
  static Claimant of_this_process(const std::string& location);
  bool is_in_kubernetes() const { return !job_key.empty(); }
  bool is_same_process(const Claimant& other) const;
  /// Of one in our own process space.
  bool is_running() const;
};

struct Claim {
  Claimant holder;
  /// Made by the first claim and handed on, so that it moves with the directory.
  std::string directory_id;
  /// The job's earlier keys, whose pods may still be running somewhere.
  std::vector<std::string> retired_keys;
  std::string nonce;
};

Config to_config(const Claimant& claimant);
Claimant claimant_from(const Config& json);
Config to_config(const Claim& claim);
/// Throws ConfigError.
Claim claim_from(const Config& json);
/// The claim with which `claimant` follows `last`.
Claim next_claim(const std::optional<Claim>& last, const Claimant& claimant);

struct Succession {
  /// The holder must have ended; otherwise it is replaced whether it runs or not.
  bool needs_holder_gone = false;
  /// The claimant is the holder's own successor, and need not wait for its first save.
  bool is_immediate = false;
};

/// Throws Error if the directory is another job's, or the claimant has been replaced.
Succession judge(const Claim& claim, const Claimant& claimant);

/// Throws the ConfigError that tells `claimant` whose the directory is, and what to do instead.
[[noreturn]] void refuse(const Claimant& claimant, std::string_view why);

}  // namespace rankwise::checkpoint
