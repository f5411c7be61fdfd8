#include "checkpoint/snapshot/finding.h"

#include <algorithm>
#include <sstream>

#include "base/environment.h"
#include "base/log.h"
#include "checkpoint/save/together.h"
#include "protocol/vault_link.h"
#include "rankwise/process_state.h"

namespace rankwise::checkpoint {
namespace {

/// Every member's vault must answer: going on without one could pass over the newest snapshot.
vault::Inventories ask_all(const vault::Session& session) {
  vault::Inventories inventories(session.vaults.size() + session.former.size());
  vault::ask_each(inventories.size(), [&](int node) {
    try {
      inventories[node] = vault::Link::remote(session, node).ask(vault::List());
    } catch (const PeerError& error) {
      if (!session.is_former(node)) throw;
      log_warning("{}", error.what());
      inventories[node].emplace();
    }
  });
  return inventories;
}

Snapshot snapshot_from(const Config& found) {
  Snapshot snapshot;
  read_json(found["whole"], snapshot.whole);
  if (found.contains("summaries")) read_json(found["summaries"], snapshot.summaries);
  return snapshot;
}

/// With the same topology a rank reads only its own part, and need not hear of the others.
std::vector<std::string> parts_by_rank(const vault::Whole& whole) {
  std::vector<std::string> texts;
  for (const vault::Whole::Part& part : whole.parts)
    texts.insert(texts.end(), part.pod.ranks, write_json(part).dump());
  return texts;
}

Config survey(const vault::Session& session, vault::Stored& stored, Rollback& rollback,
              std::vector<std::string>& own_parts) {
  const vault::Inventories inventories = ask_all(session);
  stored = vault::newest_stored(inventories);
  std::int64_t generation = stored.covers.generation;
  bool any_is_held = false;
  for (const std::optional<vault::Inventory>& inventory : inventories) {
    for (const vault::Holding& held : inventory->snapshots)
      generation = std::max(generation, held.header.id.generation);
    any_is_held = any_is_held || !inventory->snapshots.empty();
  }
  Config found{{"generation", generation + 1}};
  std::optional<vault::Whole> whole =
      vault::newest_sound(session, inventories, [&](const vault::Header& header) {
        return rollback.admits(header.save.key.step, header.origin, header.is_first);
      });
  if (any_is_held && !whole && !vault::newest_sound(session, inventories))
    log_warning("no snapshot is whole: a part of each is missing or damaged on every node");
  if (!whole) return found;
  if (whole->header.topology != ProcessState().topology().to_string()) {
    found.set("summaries", write_json(vault::gather_summaries(session, *whole)));
  } else {
    own_parts = parts_by_rank(*whole);
    whole->parts.clear();
  }
  return found.set("whole", write_json(*whole));
}

}  // namespace

Holdings find_holdings(VaultSession& session, Rollback& rollback) {
  const ProcessState process;
  Holdings holdings;
  std::vector<std::string> own_parts;
  const Config found =
      Config::parse(together("Checkpoints (survey)", process.is_main_process(), [&] {
        return survey(session.vaults(), holdings.stored, rollback, own_parts).dump();
      }));
  holdings.next_generation = found.get<std::int64_t>("generation");
  if (!found.contains("whole")) return holdings;
  Snapshot& snapshot = holdings.newest.emplace(snapshot_from(found));
  if (snapshot.whole.parts.empty()) {
    const std::string own = deal_together("Checkpoints (parts)", [&] { return own_parts; });
    read_json(Config::parse(own), snapshot.whole.parts.emplace_back());
  }
  const int rank = std::min(process.rank(), snapshot.whole.header.world_size - 1);
  snapshot.is_from_peer =
      std::ranges::count(snapshot.whole.part_of(rank).vaults, session.vaults().own) == 0;
  return holdings;
}

Snapshot describe_for_resizing(VaultSession& session, vault::SnapshotId id) {
  return snapshot_from(
      Config::parse(together("snapshot (sizes)", ProcessState().is_main_process(), [&] {
        const std::optional<vault::Whole> whole =
            vault::newest_whole(ask_all(session.vaults()),
                                [&](const vault::Header& header) { return header.id == id; });
        if (!whole) throw PeerError("the snapshot was given up");
        return Config{{"whole", write_json(*whole)},
                      {"summaries", write_json(vault::gather_summaries(session.vaults(), *whole))}}
            .dump();
      })));
}

bool has_failed_twice(const Snapshot& snapshot) {
  // A replacement's agent may not know of earlier failures, so any rank's word counts.
  const auto count = [&] {
    std::istringstream failed(get_variable(protocol::kFailedAttemptsVariable).value_or(""));
    std::ptrdiff_t failures = 0;
    for (int attempt = 0; failed >> attempt;)
      failures += std::ranges::count(snapshot.whole.resumed_in, attempt);
    return failures >= 2 ? "yes" : "";
  };
  return snapshot.whole.resumed_in.size() >= 2 &&
         !together("Checkpoints (failures)", true, count).empty();
}

void keep_only(VaultSession& session, const std::optional<Snapshot>& snapshot) {
  const ProcessState process;
  const int own = session.vaults().own;
  const bool is_restored = snapshot && snapshot->is_from_peer && snapshot->summaries.empty() &&
                           process.local_world_size() > 1;
  together("Checkpoints (keep)", process.is_local_main_process(), [&] {
    session.own().ask(snapshot ? vault::Keep{snapshot->whole.header.id, process.attempt()}
                               : vault::Keep());
    if (!is_restored) return "";
    const vault::Whole::Part& part = snapshot->whole.part_of(process.rank());
    if (session.vaults().is_former(part.vaults.front())) return "";
    vault::Link::remote(session.vaults(), part.vaults.front())
        .ask(vault::Restore{snapshot->whole.header.id, part.pod.first_rank, own});
    return "";
  });
}

}  // namespace rankwise::checkpoint
