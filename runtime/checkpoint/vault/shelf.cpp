#include "checkpoint/vault/shelf.h"

#include <fcntl.h>

#include <algorithm>
#include <climits>

#include "base/in_parallel.h"
#include "base/log.h"
#include "checkpoint/format/checksum.h"
#include "checkpoint/format/rank_record.h"

namespace rankwise::checkpoint::vault {
namespace {

/// For a check, which the ranks wait for.
constexpr int kCheckThreads = 4;

void for_each_piece(auto& part, const auto& visit) {
  for (auto& [object, pieces] : part.pieces) {
    for (std::size_t i = 0; i < pieces.size(); ++i) visit(pieces[i], object, i);
  }
}

/// Empty if it has none.
std::string name_of_corrupt_piece(const RankPart& part, const std::set<std::string>& corrupt) {
  std::string name;
  for_each_piece(part, [&](const Piece& piece, const std::string& object, std::size_t index) {
    if (!name.empty() || !corrupt.contains(piece.checksum)) return;
    name = strformat("{} of \"{}\"",
                     decode_rank_record(part.record).tracked.at(object).tensors.at(index).info.name,
                     object);
  });
  return name;
}

}  // namespace

int Shelf::begin(const Begin& request) {
  const Lock lock(mutex_);
  const SnapshotId id = request.header.id;
  drop_if(
      [&](const Snapshot& held) { return held.header.id != id && held.header.id != request.keep; });
  slots_.require_room_for(request.pod_bytes);
  snapshots_.try_emplace(id, Snapshot{request.header, OwnPart{request.pod}});
  return own_part(id).slot_of_rank[request.rank] =
             slots_.take(request.rank - request.pod.first_rank, id, request.bytes);
}

std::vector<std::string> Shelf::compare(const Compare& request) {
  Lock lock(mutex_);
  OwnPart& own = own_part(request.id);
  own.copied.insert(request.copied.begin(), request.copied.end());
  const int before = own.rounds[request.rank];
  own.rounds[request.rank] = request.is_last ? INT_MAX : before + 1;
  changed_.notify_all();
  if (request.wanted.empty()) return {};
  changed_.wait(lock, [&] { return own_part(request.id).all_have_compared(before + 1); });
  std::vector<std::string> missing = request.wanted;
  std::erase_if(missing, [&](const std::string& checksum) {
    return own_part(request.id).copied.contains(checksum);
  });
  return missing;
}

std::optional<Span> Shelf::seal(Seal request) {
  const Lock lock(mutex_);
  OwnPart& own = own_part(request.id);
  own.sealed[request.rank] = std::move(request.part);
  return own.is_sealed() ? std::optional(own.pod) : std::nullopt;
}

void Shelf::finish_own_part(SnapshotId id) try {
  Lock lock(mutex_);
  OwnPart own = own_part(id);
  std::map<int, std::shared_ptr<const Mapping>> memories;
  for (const auto& [rank, slot] : own.slot_of_rank) memories[rank] = slots_.memory(slot);
  lock.unlock();

  std::map<std::string, Place> places;
  std::vector<RankPart> ranks;
  for (auto& [rank, part] : own.sealed) {
    for_each_piece(part, [&, of = rank](Piece& piece, const std::string&, std::size_t) {
      if (!piece.offset) return;
      if (piece.checksum.empty())
        piece.checksum = checksum_of(memories.at(of)->range(*piece.offset, piece.size));
      places.try_emplace(piece.checksum, Place{own.slot_of_rank.at(of), *piece.offset, piece.size});
    });
    ranks.push_back(std::move(part));
  }

  lock.lock();
  Snapshot& snapshot = find(id);
  snapshot.pieces.merge(places);
  snapshot.parts[own.pod.first_rank] = std::move(ranks);
  snapshot.own.reset();
  changed_.notify_all();
} catch (const Error&) {
  const Lock lock(mutex_);
  drop_if([&](const Snapshot& held) { return held.header.id == id; });
  throw;
}

Shelf::Arrival Shelf::expect(const Offer& offer) {
  Lock lock(mutex_);
  const SnapshotId id = offer.header.id;
  if (offer.is_restore) snapshots_.try_emplace(id, Snapshot{offer.header});
  changed_.wait(lock, [&] { return !find(id).own; });
  Arrival arrival;
  std::uint64_t bytes = 0;
  for (const RankPart& part : offer.ranks) {
    for_each_piece(part, [&](const Piece& piece, const std::string&, std::size_t) {
      if (find(id).pieces.contains(piece.checksum) || arrival.places.contains(piece.checksum))
        return;
      arrival.checksums.push_back(piece.checksum);
      arrival.places[piece.checksum] = {0, std::exchange(bytes, bytes + piece.size), piece.size};
    });
  }
  const int slot = slots_.take(Slots::kPeer, id, bytes);
  for (auto& [checksum, place] : arrival.places) place.slot = slot;
  arrival.memory = slots_.memory(slot);
  return arrival;
}

void Shelf::accept(Offer offer, const Arrival& arrival) {
  const Lock lock(mutex_);
  Snapshot& snapshot = find(offer.header.id);
  snapshot.pieces.insert(arrival.places.begin(), arrival.places.end());
  snapshot.parts[offer.first_rank] = std::move(offer.ranks);
}

void Shelf::keep(const Keep& request) {
  const Lock lock(mutex_);
  drop_if([&](const Snapshot& held) { return held.header.id != request.id; });
  if (request.attempt && !snapshots_.empty())
    snapshots_.begin()->second.resumed_in.push_back(*request.attempt);
}

void Shelf::drop_unfinished() {
  const Lock lock(mutex_);
  drop_if([](const Snapshot& held) { return held.own && !held.own->is_sealed(); });
}

void Shelf::check(SnapshotId id) {
  const std::map<std::string, Place> places = locate(id);
  const std::vector<std::pair<std::string, Place>> pieces(places.begin(), places.end());
  std::set<std::string> corrupt;
  in_parallel(pieces.size(), kCheckThreads, [&](std::size_t i) {
    if (checksum_of(piece(id, pieces[i].first).bytes) == pieces[i].first) return;
    const Lock lock(mutex_);
    corrupt.insert(pieces[i].first);
  });
  if (corrupt.empty()) return;
  const Lock lock(mutex_);
  Snapshot& snapshot = find(id);
  for (const std::string& checksum : corrupt) snapshot.pieces.erase(checksum);
  std::erase_if(snapshot.parts, [&](const auto& part) {
    for (int i = 0; i < std::ssize(part.second); ++i) {
      const std::string name = name_of_corrupt_piece(part.second[i], corrupt);
      if (name.empty()) continue;
      log_warning(
          "passing over this node's copy of rank {} in the snapshot of step {}: {} does not match "
          "its checksum",
          part.first + i, snapshot.header.save.key.step, name);
      return true;
    }
    return false;
  });
}

std::vector<Holding> Shelf::list() {
  const Lock lock = lock_when_settled();
  std::vector<Holding> holdings;
  for (const auto& [id, snapshot] : snapshots_) {
    Holding& holding = holdings.emplace_back(Holding{snapshot.header, {}, snapshot.resumed_in});
    for (const auto& [first_rank, ranks] : snapshot.parts)
      holding.parts.push_back({first_rank, static_cast<int>(ranks.size())});
  }
  return holdings;
}

Shelf::Part Shelf::part(SnapshotId id, int first_rank) {
  const Lock lock = lock_when_settled();
  const Snapshot& snapshot = find(id);
  if (!snapshot.parts.contains(first_rank)) throw Error("a part of the snapshot is gone");
  return {snapshot.header, snapshot.parts.at(first_rank)};
}

RankPart Shelf::describe(SnapshotId id, int rank) {
  const Lock lock = lock_when_settled();
  for (const auto& [first_rank, ranks] : find(id).parts) {
    if (Span{first_rank, static_cast<int>(ranks.size())}.contains(rank))
      return ranks[rank - first_rank];
  }
  throw Error(strformat("the snapshot of rank {} is gone", rank));
}

std::map<std::string, Place> Shelf::locate(SnapshotId id) {
  const Lock lock = lock_when_settled();
  return snapshots_.contains(id) ? find(id).pieces : std::map<std::string, Place>();
}

TensorBytes Shelf::piece(SnapshotId id, const std::string& checksum) {
  const Lock lock(mutex_);
  const auto found = find(id).pieces.find(checksum);
  if (found == find(id).pieces.end()) throw Error("a piece of the snapshot is gone");
  std::shared_ptr<const Mapping> memory = slots_.memory(found->second.slot);
  return {memory->range(found->second.offset, found->second.size), memory};
}

Fd Shelf::lend(int slot) {
  const Lock lock(mutex_);
  return Fd(::fcntl(slots_.file(slot).get(), F_DUPFD_CLOEXEC, 0));
}

Shelf::Snapshot& Shelf::find(SnapshotId id) {
  const auto found = snapshots_.find(id);
  if (found == snapshots_.end()) throw PeerError("the snapshot was given up");
  return found->second;
}

Shelf::OwnPart& Shelf::own_part(SnapshotId id) {
  std::optional<OwnPart>& own = find(id).own;
  if (!own) throw Error("the snapshot is already whole");
  return *own;
}

Shelf::Lock Shelf::lock_when_settled() {
  Lock lock(mutex_);
  changed_.wait(lock, [&] {
    return std::ranges::none_of(snapshots_, [](const auto& entry) {
      return entry.second.own && entry.second.own->is_sealed();
    });
  });
  return lock;
}

void Shelf::drop_if(const std::function<bool(const Snapshot&)>& is_dropped) {
  std::erase_if(snapshots_, [&](const auto& entry) {
    if (is_dropped(entry.second)) slots_.release(entry.first);
    return is_dropped(entry.second);
  });
  changed_.notify_all();
}

}  // namespace rankwise::checkpoint::vault
