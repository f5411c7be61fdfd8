#pragma once

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>
#include <set>

#include "checkpoint/format/safetensors.h"
#include "checkpoint/vault/slots.h"

namespace rankwise::checkpoint::vault {

/// The snapshots that one vault holds. Thread-safe. Asking for one that was dropped throws Error.
///
/// Memory that is handed out stays mapped, but is overwritten once its snapshot is dropped. Whoever
/// passes bytes on therefore compares them with their checksum afterwards, or has the receiver do
/// so.
class Shelf {
 public:
  struct Part {
    Header header;
    std::vector<RankPart> ranks;
  };
  /// What a peer still has to send, and the memory for it.
  struct Arrival {
    std::vector<std::string> checksums;
    std::map<std::string, Place> places;
    std::shared_ptr<const Mapping> memory;
  };

  // This pod's own part, in this order.
  int begin(const Begin& request);
  std::vector<std::string> compare(const Compare& request);
  /// The pod's ranks, once this was the last of them.
  std::optional<Span> seal(Seal request);
  /// Reads the pieces that have no checksum yet, which makes the part whole.
  void finish_own_part(SnapshotId id);

  // Another pod's.
  /// First waits for this pod's own part, which may have the same pieces.
  Arrival expect(const Offer& offer);
  void accept(Offer offer, const Arrival& arrival);

  void keep(const Keep& request);
  /// Drops those that this pod's ranks began and will never seal.
  void drop_unfinished();
  /// Drops the parts whose pieces no longer match their checksums, and names those in the log.
  void check(SnapshotId id);

  // These first wait for a part that has been sealed.
  std::vector<Holding> list();
  Part part(SnapshotId id, int first_rank);
  RankPart describe(SnapshotId id, int rank);
  std::map<std::string, Place> locate(SnapshotId id);

  TensorBytes piece(SnapshotId id, const std::string& checksum);
  Fd lend(int slot);

 private:
  struct OwnPart {
    Span pod;
    std::map<int, int> slot_of_rank;
    std::map<int, RankPart> sealed;
    /// By rank: how often it has compared, or INT_MAX after its last time.
    std::map<int, int> rounds;
    std::set<std::string> copied;

    bool is_sealed() const { return std::ssize(sealed) == pod.ranks; }
    bool all_have_compared(int times) const {
      return std::ranges::count_if(rounds, [&](auto entry) { return entry.second >= times; }) ==
             pod.ranks;
    }
  };
  struct Snapshot {
    Header header;
    /// Until it is whole.
    std::optional<OwnPart> own;
    /// By first rank.
    std::map<int, std::vector<RankPart>> parts;
    std::map<std::string, Place> pieces;
    std::vector<int> resumed_in;
  };
  using Lock = std::unique_lock<std::mutex>;

  Snapshot& find(SnapshotId id);
  OwnPart& own_part(SnapshotId id);
  Lock lock_when_settled();
  void drop_if(const std::function<bool(const Snapshot&)>& is_dropped);

  std::mutex mutex_;
  std::condition_variable changed_;
  Slots slots_;
  std::map<SnapshotId, Snapshot> snapshots_;
};

}  // namespace rankwise::checkpoint::vault
