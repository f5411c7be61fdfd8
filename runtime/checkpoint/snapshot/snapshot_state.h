#pragma once

#include <memory>

#include "checkpoint/snapshot/session.h"
#include "checkpoint/state/saved_state.h"
#include "checkpoint/vault/survey.h"

namespace rankwise::checkpoint {

/// A whole snapshot, and where it can be had.
struct Snapshot {
  vault::Whole whole;
  /// One for each rank that took it; only for a job that has another shape now.
  std::vector<std::string> summaries;
  /// This pod did not have this rank's state.
  bool is_from_peer = false;

  std::string location() const;
};

/// It reads each piece from this pod's memory if it is there, and else from another pod's.
std::unique_ptr<SavedState> state_in(VaultSession& session, Snapshot snapshot);

}  // namespace rankwise::checkpoint
