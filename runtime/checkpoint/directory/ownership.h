#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "checkpoint/directory/claim.h"
#include "checkpoint/format/manifest.h"

namespace rankwise::checkpoint {

/// The right to write to a directory. Each run creates a claim under its number, and the highest
/// holds. Whether a holder still runs decides only who is let in: one that was wrongly taken for
/// gone finds a higher claim, and stops.
class Ownership {
 public:
  /// Throws if the directory is another's. It writes a claim only to follow its own predecessor, so
  /// that a launch which never saves keeps nobody out.
  Ownership(Storage& storage, Claimant claimant);
  explicit Ownership(Storage& storage)
      : Ownership(storage, Claimant::of_this_process(storage.locate())) {}
  ~Ownership();

  /// For a reader. Empty if nobody has claimed the directory.
  static std::string directory_id(const Storage& storage);
  std::string directory_id() const { return last_.claim ? last_.claim->directory_id : ""; }

  const Claimant& claimant() const { return claimant_; }
  /// The run that is held, or else the lowest that can be.
  std::int64_t run() const { return is_held_ ? last_.run : last_.run + 1; }
  /// Holds `run`, or a later one if a predecessor has taken that. Throws as `check` does.
  void hold(std::int64_t run);
  /// Throws Error if another has claimed the directory since.
  void check();

 private:
  struct LastClaim {
    std::int64_t run = -1;
    /// The highest that can be read.
    std::optional<Claim> claim;
  };

  static LastClaim read_last(const Storage& storage);
  bool holder_is_alive() const;
  void follow(LastClaim found);
  bool adopt(const LastClaim& found);
  void start_beating();
  void stop_beating();

  Storage& storage_;
  Claimant claimant_;
  LastClaim last_;
  bool is_held_ = false;
  std::jthread beat_;
};

}  // namespace rankwise::checkpoint
