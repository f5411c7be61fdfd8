#pragma once

#include <future>
#include <optional>
#include <set>
#include <thread>

#include "checkpoint/format/rank_record.h"
#include "checkpoint/snapshot/session.h"
#include "checkpoint/state/tracked_state.h"
#include "cuda/downloader.h"

namespace rankwise::checkpoint {

vault::Span own_pod();

/// Copies one rank's state into its slot, and hands that to the vault.
///
/// The replicas in a pod each copy a share of the replicated tensors, and take the checksums of all
/// of them. A rank copies any that turn out to differ from the sharer's, so none is ever lost.
class Capture {
 public:
  explicit Capture(VaultSession& session) : session_(session) {}

  /// Gets the memory, and copies nothing. Throws ConfigError if the pod has too little.
  void prepare(vault::Header header, std::optional<vault::SnapshotId> keep, RankState state,
               const TrackedNames& names);
  /// Steady tensors on a GPU are left to a thread, until `await`.
  void copy();
  bool is_copying() const;
  /// Throws what the thread threw. Nothing else may use the session's link until it has returned.
  void await();
  /// The same, for a snapshot that has failed already.
  void abandon();
  bool uses_a_gpu() const { return gpu_.has_value(); }

 private:
  struct Item {
    std::string object;
    std::size_t index = 0;
    vault::Piece* piece = nullptr;
    /// Only where the state is on a GPU.
    std::optional<TensorBytes> held;
    bool is_on_gpu = false;
    bool is_steady = false;
    bool is_shared = false;
  };

  void list_items(const RankRecord& record);
  void hold_gpu_tensors();
  void share_out(const RankRecord& record);
  void give_room(Item& item);
  void reserve();
  void copy_steady_items();
  void release_other_ranks();
  bool has_steady_items() const;
  void copy_all(bool steady);
  void copy(Item& item);
  void seal();
  void copy_those_that_differ(bool steady);

  VaultSession& session_;
  std::optional<cuda::Downloader> gpu_;
  /// By object and index: they differed from the sharer's once, and are not shared again.
  std::set<std::pair<std::string, std::size_t>> unshared_;

  vault::Begin begin_;
  RankState state_;
  vault::RankPart part_;
  std::vector<Item> items_;
  std::shared_ptr<const vault::Mapping> slot_;
  std::future<void> result_;
  std::jthread thread_;
};

}  // namespace rankwise::checkpoint
