#include "checkpoint/vault/survey.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "base/in_parallel.h"
#include "base/log.h"
#include "checkpoint/vault/link.h"

namespace rankwise::checkpoint::vault {
namespace {

void ask_those_that_answer(const Session& session, std::size_t first, std::size_t count,
                           const std::function<void(int, Link)>& ask) {
  ask_each(count, [&](int i) {
    const int vault = static_cast<int>(first) + i;
    try {
      ask(vault, Link::remote(session, vault));
    } catch (const PeerError& error) {
      log_debug("{}", error.what());
    }
  });
}

void add(Whole& snapshot, const Holding& holding, int vault) {
  snapshot.header = holding.header;
  for (const Span& pod : holding.parts) {
    auto part =
        std::ranges::lower_bound(snapshot.parts, pod.first_rank, {},
                                 [](const Whole::Part& known) { return known.pod.first_rank; });
    if (part == snapshot.parts.end() || part->pod.first_rank != pod.first_rank)
      part = snapshot.parts.insert(part, {pod});
    part->vaults.push_back(vault);
  }
  for (const int attempt : holding.resumed_in) {
    if (std::ranges::count(snapshot.resumed_in, attempt) == 0)
      snapshot.resumed_in.push_back(attempt);
  }
}

}  // namespace

const Whole::Part& Whole::part_of(int rank) const {
  return *std::ranges::partition_point(
      parts, [&](const Part& part) { return part.pod.first_rank + part.pod.ranks <= rank; });
}

std::optional<Whole> newest_whole(const Inventories& inventories, const Filter& admits) {
  std::map<SnapshotId, Whole> snapshots;
  for (int vault = 0; vault < std::ssize(inventories); ++vault) {
    if (!inventories[vault]) continue;
    for (const Holding& holding : inventories[vault]->snapshots)
      add(snapshots[holding.header.id], holding, vault);
  }
  for (auto& [id, snapshot] : std::views::reverse(snapshots)) {
    int ranks = 0;
    for (std::size_t i = 0; i < snapshot.parts.size(); ++i) {
      ranks += snapshot.parts[i].pod.ranks;
      // Its own vault first, which spreads the work of a write.
      std::ranges::partition(snapshot.parts[i].vaults,
                             [&](int vault) { return std::cmp_equal(vault, i); });
    }
    if (ranks == snapshot.header.world_size && (!admits || admits(snapshot.header)))
      return std::move(snapshot);
  }
  return std::nullopt;
}

Stored newest_stored(const Inventories& inventories) {
  Stored newest;
  for (const std::optional<Inventory>& inventory : inventories) {
    if (inventory && (newest.line.empty() || inventory->stored.covers > newest.covers))
      newest = inventory->stored;
  }
  return newest;
}

void ask_each(std::size_t count, const std::function<void(int)>& ask) {
  constexpr int kAtOnce = 256;
  in_parallel(count, kAtOnce, [&](std::size_t i) { ask(static_cast<int>(i)); });
}

Inventories take_inventories(const Session& session, std::optional<SnapshotId> check) {
  Inventories inventories(session.vaults.size() + session.former.size());
  ask_those_that_answer(session, 0, inventories.size(),
                        [&](int vault, Link link) { inventories[vault] = link.ask(List{check}); });
  return inventories;
}

bool is_held_by_those_who_stay(const Session& session, const std::vector<Holding>& holdings) {
  std::set<std::pair<SnapshotId, int>> unshared;
  for (const Holding& holding : holdings) {
    for (const Span& part : holding.parts) unshared.emplace(holding.header.id, part.first_rank);
  }
  for (const std::optional<int>& neighbour : std::set{session.peer, session.ward}) {
    ask_those_that_answer(session, neighbour.value_or(0), neighbour ? 1 : 0, [&](int, Link link) {
      const Inventory theirs = link.ask(List());
      if (theirs.is_leaving) return;
      for (const Holding& holding : theirs.snapshots) {
        for (const Span& part : holding.parts) unshared.erase({holding.header.id, part.first_rank});
      }
    });
  }
  return unshared.empty();
}

std::optional<Whole> newest_sound(const Session& session, Inventories inventories,
                                  const Filter& admits) {
  std::optional<SnapshotId> checked;
  while (std::optional<Whole> snapshot = newest_whole(inventories, admits)) {
    if (snapshot->header.id == checked) return snapshot;
    checked = snapshot->header.id;
    inventories = take_inventories(session, checked);
  }
  return std::nullopt;
}

std::vector<std::string> gather_summaries(const Session& session, const Whole& snapshot) {
  std::vector<std::string> summaries(snapshot.header.world_size);
  ask_each(snapshot.parts.size(), [&](int i) {
    const auto& [pod, vaults] = snapshot.parts[i];
    std::ranges::move(
        Link::remote(session, vaults.front()).ask(Summarise{snapshot.header.id, pod.first_rank}),
        summaries.begin() + pod.first_rank);
  });
  return summaries;
}

void announce(const Session& session, const Stored& stored) {
  ask_those_that_answer(session, 0, session.vaults.size(),
                        [&](int, Link link) { link.ask(NoteStored{stored}); });
}

void release_former(const Session& session, std::int64_t generation) {
  ask_those_that_answer(session, session.vaults.size(), session.former.size(),
                        [&](int, Link link) { link.send(Release{generation}); });
}

}  // namespace rankwise::checkpoint::vault
