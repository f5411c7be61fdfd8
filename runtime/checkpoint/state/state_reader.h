#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "checkpoint/state/saved_state.h"
#include "checkpoint/state/tracked_state.h"
#include "rankwise/topology.h"

namespace rankwise::checkpoint {

/// Asks for a box of a saved tensor, however the ranks that saved it had split it.
struct TensorRequest {
  /// Its `sharing` does not matter.
  TensorInfo wanted;
  storage::MutableBytes into;
};

/// Gives one rank its state from a checkpoint or a snapshot of any world size. Throws ConfigError
/// for state that does not fit this job, and Damaged.
class StateReader {
 public:
  /// Throws unless every name can be restored, so that the caller changes nothing before it knows.
  StateReader(std::unique_ptr<SavedState> saved, const TrackedNames& names,
              const Topology& topology, int rank);

  /// The job has another shape than the one that saved.
  bool resized() const { return resized_; }
  /// After a resize, those of rank 0.
  const Config& generators() { return record(resized_ ? 0 : rank_).generators; }
  const Config& loaders() { return record(resized_ ? 0 : rank_).loaders; }
  /// What was saved for this rank and is not tracked now.
  std::vector<std::string> untracked();
  /// Whether any of that holds tensors.
  bool leaves_tensors();

  /// Throws unless a job with another number of replicas could restore every name.
  void require_resizable();

  /// As tagged JSON.
  const std::string& state(const std::string& name);
  const std::vector<TensorRecord>& tensors(const std::string& name) { return object(name).tensors; }
  void read(const std::string& name, const std::vector<TensorRequest>& requests);

 private:
  const RankRecord& record(int rank);
  const ObjectRecord& object(const std::string& name);
  /// Empty if nothing stands in the way.
  std::string obstacle_to_resizing(const std::string& name);
  std::vector<const TensorRecord*> pieces_of(const std::string& name, const TensorInfo& wanted);
  const std::vector<const TensorRecord*>& all_shards(const std::string& name,
                                                     const std::string& tensor);
  [[noreturn]] void refuse(const std::string& name, std::string_view why) const;

  std::unique_ptr<SavedState> saved_;
  TrackedNames names_;
  Topology saved_topology_, topology_;
  bool resized_;
  /// Whether the model is split into the same pipeline stages and tensor slices.
  bool has_same_parts_;
  /// The saved rank that this one takes after.
  int rank_;

  // Read when first needed.
  std::map<int, RankRecord> records_;
  std::map<std::string, std::map<std::string, const TensorRecord*>> own_tensors_;
  std::map<std::string, std::map<std::string, std::vector<const TensorRecord*>>> shards_;
};

}  // namespace rankwise::checkpoint
