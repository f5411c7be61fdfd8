#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "checkpoint/vault/messages.h"

/// Finds the newest snapshot of which every part can be had.
namespace rankwise::checkpoint::vault {

/// By vault; empty for one that does not answer.
using Inventories = std::vector<std::optional<Inventory>>;

struct Whole {
  struct Part {
    Span pod;
    /// Those that hold it.
    std::vector<int> vaults;
  };

  Header header;
  /// In rank order.
  std::vector<Part> parts;
  /// The attempts that resumed from it.
  std::vector<int> resumed_in;

  const Part& part_of(int rank) const;
};
void fields(Whole::Part& m, auto& field) { field("pod", m.pod)("vaults", m.vaults); }
void fields(Whole& m, auto& field) {
  field("header", m.header)("parts", m.parts)("resumedIn", m.resumed_in);
}

/// Which snapshots count. Empty for all.
using Filter = std::function<bool(const Header&)>;

/// Pure.
std::optional<Whole> newest_whole(const Inventories& inventories, const Filter& admits = {});
/// The most that any of them knows to be in storage.
Stored newest_stored(const Inventories& inventories);

/// Calls `ask` with the numbers below `count`, several at a time.
void ask_each(std::size_t count, const std::function<void(int)>& ask);
Inventories take_inventories(const Session& session, std::optional<SnapshotId> check = {});
/// Whether a leaving vault's two neighbours, which alone share its parts, stay and hold them all.
/// Of two that leave together, at least one sees the other's mark.
bool is_held_by_those_who_stay(const Session& session, const std::vector<Holding>& holdings);
/// The newest whole one that also matches its checksums.
std::optional<Whole> newest_sound(const Session& session, Inventories inventories,
                                  const Filter& admits = {});
/// One for each rank.
std::vector<std::string> gather_summaries(const Session& session, const Whole& snapshot);
/// These tell every vault of the session, or every former one, that answers.
void announce(const Session& session, const Stored& stored);
void release_former(const Session& session, std::int64_t generation);

}  // namespace rankwise::checkpoint::vault
