#pragma once

#include <functional>
#include <stop_token>
#include <string>
#include <vector>

#include "checkpoint/save/together.h"

namespace rankwise::checkpoint {

/// How the ranks agree on the last steps of a save.
class Meeting {
 public:
  using Decide = std::function<std::string(const std::vector<std::string>&)>;

  virtual ~Meeting() = default;
  /// All ranks work, rank 0 decides from their results, and all get the decision.
  virtual std::string round(const std::string& name, const Work& work, const Decide& decide) = 0;
};

/// In the training thread.
class CollectiveMeeting : public Meeting {
 public:
  /// `title` names the save in errors.
  explicit CollectiveMeeting(std::string title) : title_(std::move(title)) {}
  std::string round(const std::string& name, const Work& work, const Decide& decide) override;

 private:
  std::string title_;
};

/// What another rank's receipt says of its failure. That rank has the error itself.
class FailedElsewhere : public PeerError {
 public:
  using PeerError::PeerError;
};

/// In the background, where collectives would mix with those of training: the ranks leave receipts
/// in storage. It waits for a missing one until `stop` is requested.
class ReceiptMeeting : public Meeting {
 public:
  ReceiptMeeting(storage::Storage& storage, std::string folder, std::stop_token stop);
  std::string round(const std::string& name, const Work& work, const Decide& decide) override;

  /// Returns once `is_done` does, and throws if it is stopped, or FailedElsewhere.
  void wait_until(const std::function<bool()>& is_done) const;

 private:
  std::string collect_and_decide(const std::string& name, std::string own, const Decide& decide);
  std::string read(const std::string& name) const;
  void tell_of_failure(const std::string& error) const;

  storage::Storage& storage_;
  std::string folder_;
  std::stop_token stop_;
  int rank_, world_size_;
};

}  // namespace rankwise::checkpoint
