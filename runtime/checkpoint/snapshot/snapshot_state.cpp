#include "checkpoint/snapshot/snapshot_state.h"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "base/strformat.h"
#include "checkpoint/vault/records.h"

namespace rankwise::checkpoint {
namespace {

using vault::Link;

/// A piece's name is its checksum.
class SnapshotState final : public SavedState, storage::Readable {
 public:
  SnapshotState(VaultSession& session, Snapshot snapshot)
      : session_(session),
        snapshot_(std::move(snapshot)),
        header_(snapshot_.whole.header),
        verdicts_(snapshot_.summaries.empty() ? Verdicts()
                                              : vault::verdicts_of(snapshot_.summaries, header_)),
        here_(session.own().ask(vault::Locate{header_.id})) {}

  std::string location() const override { return snapshot_.location(); }
  Topology topology() const override {
    return Topology::parse(header_.topology, header_.world_size);
  }
  const storage::Readable& bytes() const override { return *this; }

  RankRecord record(int rank) override {
    const vault::Describe request{header_.id, rank};
    const int holder = holder_of(rank);
    const vault::RankPart part = holder == session_.vaults().own
                                     ? session_.own().ask(request)
                                     : Link::remote(session_.vaults(), holder).ask(request);
    RankRecord record =
        verdicts_.by_rank.empty()
            ? vault::record_of(part, header_, rank)
            : vault::record_of(part, header_, rank, verdicts_.shared, verdicts_.by_rank.at(rank));
    auto& pieces = pieces_[rank];
    for (const auto& [name, object] : record.tracked) {
      for (std::size_t i = 0; i < object.tensors.size(); ++i)
        pieces[{name, object.tensors[i].info.name}] = part.pieces.at(name).at(i);
    }
    return record;
  }

  StoredBox locate(const std::string& object, const TensorRecord& tensor) override {
    if (!pieces_.contains(tensor.holder)) record(tensor.holder);
    const vault::Piece& piece = pieces_.at(tensor.holder).at({object, tensor.info.name});
    Source& source = sources_[piece.checksum] = {holder_of(tensor.holder), piece.size};
    if (const auto place = here_.find(piece.checksum); place != here_.end()) {
      source.offset = place->second.offset;
      source.memory = session_.slot(place->second.slot, source.offset + piece.size);
    }
    return {piece.checksum, 0, tensor.info.box, element_bytes(tensor.info.dtype)};
  }

 private:
  struct Source {
    int vault = 0;
    std::uint64_t size = 0;
    /// If it is in this pod.
    std::shared_ptr<const vault::Mapping> memory;
    std::uint64_t offset = 0;
  };

  int holder_of(int rank) const {
    const std::vector<int>& vaults = snapshot_.whole.part_of(rank).vaults;
    return std::ranges::count(vaults, session_.vaults().own) > 0 ? session_.vaults().own
                                                                 : vaults.front();
  }

  std::size_t best_read_bytes() const override { return std::size_t{4} << 20; }
  int best_concurrency() const override { return 4; }

  void read(const std::string& name, std::uint64_t offset,
            storage::MutableBytes into) const override {
    const Source& source = sources_.at(name);
    if (source.memory) {
      std::memcpy(into.data(), source.memory->range(source.offset + offset, into.size()).data(),
                  into.size());
      return;
    }
    std::unique_lock lock(mutex_);
    auto idle = idle_links_.extract(source.vault);
    lock.unlock();
    Link link = idle ? std::move(idle.mapped()) : Link::remote(session_.vaults(), source.vault);
    link.send(vault::Read{header_.id, name, offset, into.size()});
    if (link.receive_checked(into) != name && into.size() == source.size) {
      throw Damaged(
          strformat("a tensor of the snapshot of step {} was damaged on its way from node {}",
                    header_.save.key.step, source.vault));
    }
    lock.lock();
    idle_links_.emplace(source.vault, std::move(link));
  }

  VaultSession& session_;
  Snapshot snapshot_;
  const vault::Header& header_;
  Verdicts verdicts_;
  std::map<std::string, vault::Place> here_;
  /// By rank, then by object and tensor.
  std::map<int, std::map<std::pair<std::string, std::string>, vault::Piece>> pieces_;
  std::map<std::string, Source> sources_;
  mutable std::mutex mutex_;
  mutable std::multimap<int, Link> idle_links_;
};

}  // namespace

std::string Snapshot::location() const {
  return strformat("the snapshot of step {} in {} memory", whole.header.save.key.step,
                   is_from_peer ? "another node's" : "this node's");
}

std::unique_ptr<SavedState> state_in(VaultSession& session, Snapshot snapshot) {
  return std::make_unique<SnapshotState>(session, std::move(snapshot));
}

}  // namespace rankwise::checkpoint
