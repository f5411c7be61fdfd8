#include "checkpoint/source.h"

#include "base/strformat.h"
#include "checkpoint/directory/ownership.h"
#include "checkpoint/format/checked_files.h"
#include "checkpoint/save/together.h"
#include "rankwise/process_state.h"

namespace rankwise::checkpoint {

Checkpoint Source::describe(Fetch which) const {
  Checkpoint checkpoint = describe_in_place();
  if (!storage->folder())
    checkpoint.path = local_folder(*storage, with_contents(*storage, found), which);
  return checkpoint;
}

Checkpoint Source::describe_in_place() const {
  const std::string location = storage->locate(found.folder);
  return {.path = storage->folder() ? location : "",
          .run = found.manifest.self.key.run,
          .step = found.manifest.self.key.step,
          .world_size = found.manifest.world_size,
          .location = location};
}

std::optional<Checkpoint> find_latest(const std::string& location) {
  const std::shared_ptr<const Storage> storage = storage::open(location);
  std::optional<Checkpoint> latest;
  Catalog(*storage, Ownership::directory_id(*storage)).first_whole([&](const Found& found) {
    // A download is checked on its way.
    if (storage->folder()) check_files(*storage, found, Depth::all);
    latest = Source{storage, found}.describe(Fetch::all_files);
  });
  return latest;
}

Source find_step(std::shared_ptr<const Storage> storage, std::int64_t step) {
  std::optional<Found> found = Catalog(*storage, Ownership::directory_id(*storage), step)
                                   .first_whole([&](const Found& candidate) {
                                     check_files(*storage, candidate, Depth::all);
                                   });
  if (!found)
    throw ConfigError(strformat("{} has no checkpoint of step {}", storage->locate(), step));
  return {std::move(storage), std::move(*found)};
}

std::optional<Source> find_latest_together(std::shared_ptr<const Storage> storage, Catalog* catalog,
                                           const std::optional<SaveId>& snapshot,
                                           Rollback& rollback) {
  const ProcessState state;
  std::optional<Found> found;
  std::string damage;
  do {
    const std::string text = together("Checkpoints (find)", catalog != nullptr, [&] {
      if (found) catalog->pass_over(*found, damage);
      found = catalog->next();
      while (found && !rollback.admits(found->manifest.self.key.step, found->manifest.origin,
                                       !found->manifest.parent && found->manifest.format != 1))
        found = catalog->next();
      // A save of the same step holds the user's files too.
      const bool is_outranked =
          found && snapshot &&
          (found->manifest.self.key < snapshot->key || found->manifest.self.id == snapshot->id ||
           found->folder != found->manifest.self.key.folder());
      return found && !is_outranked ? outline_of(*found) : "";
    });
    if (text.empty()) return std::nullopt;
    if (catalog == nullptr) found = found_from(Config::parse(text));
    damage = together("Checkpoints (check)", true, [&]() -> std::string {
      try {
        found = with_contents(*storage, *found);
        check_files(*storage, *found, Depth::all, state.rank(), state.world_size());
        return "";
      } catch (const Damaged& error) {
        return error.what();
      }
    });
  } while (!damage.empty());
  return Source{std::move(storage), std::move(*found)};
}

}  // namespace rankwise::checkpoint
