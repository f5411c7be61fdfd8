#include "checkpoint/directory/catalog.h"

#include <algorithm>
#include <charconv>
#include <tuple>

#include "base/log.h"
#include "checkpoint/directory/removal.h"
#include "checkpoint/format/rank_record.h"

namespace rankwise::checkpoint {
namespace {

/// Format 1 does not say where it was saved. Runs count up by one, so a jump like this is a date.
constexpr std::int64_t kLongestRunGap = 1000;

bool follows_a_gap(std::int64_t run, const std::vector<std::int64_t>& lower_runs) {
  const auto is_gap = [](std::int64_t a, std::int64_t b) { return b - a >= kLongestRunGap; };
  return !lower_runs.empty() &&
         (is_gap(lower_runs.back(), run) ||
          std::ranges::adjacent_find(lower_runs, is_gap) != lower_runs.end());
}

std::vector<std::int64_t> ascending_numbers(const std::vector<std::string>& names) {
  std::vector<std::int64_t> numbers = numbers_among(names);
  std::ranges::reverse(numbers);
  return numbers;
}

std::int64_t step_in_name(const Storage& storage, const std::string& folder) {
  const std::string place = storage.locate(folder);
  const Path real = storage.folder() ? std::filesystem::canonical(place) : Path(place);
  const std::vector<std::int64_t> steps = numbers_among({real.filename()});
  if (!steps.empty()) return steps.front();
  throw ConfigError(strformat("{} is of format 1, so its folder must be named by its step", place));
}

}  // namespace

std::vector<std::int64_t> numbers_among(const std::vector<std::string>& names) {
  std::vector<std::int64_t> numbers;
  for (const std::string& name : names) {
    std::int64_t number = -1;
    std::from_chars(name.data(), name.data() + name.size(), number);
    if (number >= 0 && std::to_string(number) == name) numbers.push_back(number);
  }
  std::ranges::sort(numbers, std::greater());
  return numbers;
}

Catalog::Catalog(const Storage& storage, std::string directory_id, std::optional<std::int64_t> step)
    : storage_(storage), directory_id_(std::move(directory_id)), wanted_step_(step) {
  const std::vector<std::string> names = storage_.list("");
  if (std::ranges::count(names, kOwnFolder) > 0 && storage_.examine(kManifestFile)) {
    consider_copy("");
  } else {
    runs_ = ascending_numbers(names);
  }
}

std::optional<Found> Catalog::next() {
  if (!at_home_) at_home_ = next_at_home();
  if (!copies_.empty() && (!at_home_ || ranks_before(copies_.back(), *at_home_))) {
    Found copy = std::move(copies_.back());
    copies_.pop_back();
    if (copy.manifest.format != 1 && copy.manifest.directory_id == directory_id_) {
      highest_run_ = std::max(highest_run_, copy.manifest.self.key.run);
    }
    return copy;
  }
  if (at_home_ || first_damage_.empty()) return std::exchange(at_home_, std::nullopt);
  if (wanted_step_)
    throw Damaged(strformat("step {} is damaged: {}", *wanted_step_, first_damage_));
  throw Damaged(
      strformat("every checkpoint in {} is damaged; repair one, or move them away to "
                "start from the beginning. The latest is {}",
                storage_.locate(), first_damage_));
}

void Catalog::pass_over(const Found& found, std::string_view damage) {
  if (storage_.examine(found.file(kManifestFile))) return note_damage(found.folder, damage);
  // Whoever pruned it has saved later ones, which were not there to be listed.
  runs_ = ascending_numbers(storage_.list(""));
  steps_.clear();
  at_home_.reset();
  copies_.clear();
}

std::optional<Found> Catalog::first_whole(const std::function<void(const Found&)>& check) {
  while (std::optional<Found> found = next()) {
    try {
      check(*found);
      return found;
    } catch (const Damaged& damage) {
      pass_over(*found, damage.what());
    }
  }
  return std::nullopt;
}

std::optional<Found> Catalog::next_at_home() {
  while (!steps_.empty() || !runs_.empty()) {
    if (steps_.empty()) {
      run_ = runs_.back();
      runs_.pop_back();
      const std::vector<std::string> names = storage_.list(std::to_string(run_));
      if (std::ranges::count(names, kOwnFolder) > 0) {
        consider_copy(std::to_string(run_));
      } else {
        steps_ = ascending_numbers(names);
      }
      continue;
    }
    const Key place{run_, steps_.back()};
    steps_.pop_back();
    if (wanted_step_.value_or(place.step) != place.step) continue;
    std::optional<Manifest> manifest = open(place.folder(), place);
    if (!manifest) continue;
    if (manifest->format == 1) manifest->self.key = place;
    if (manifest->format == 1 ? follows_a_gap(run_, runs_) : manifest->self.key != place) {
      add_copy({place.folder(), std::move(*manifest)});
      continue;
    }
    highest_run_ = std::max(highest_run_, run_);
    return Found{place.folder(), std::move(*manifest)};
  }
  return std::nullopt;
}

std::optional<Manifest> Catalog::open(const std::string& folder, std::optional<Key> place) {
  try {
    if (std::optional<Manifest> manifest = read_manifest(storage_, folder)) return manifest;
    // No save makes a link, so this is somebody's starting point and not an unfinished save.
    if (is_link(storage_, folder)) throw Damaged("it is a link that leads to no whole checkpoint");
    if (place && lost_its_manifest(folder, *place)) {
      throw Damaged(strformat("{} is missing", kManifestFile));
    }
  } catch (const Damaged& damage) {
    note_damage(folder, damage.what());
    // Once it is repaired, it must not overtake what was saved in the meantime.
    if (place && !follows_a_gap(run_, runs_)) highest_run_ = std::max(highest_run_, run_);
  }
  return std::nullopt;
}

void Catalog::consider_copy(const std::string& folder) {
  std::optional<Manifest> manifest = open(folder, std::nullopt);
  if (!manifest) return;
  if (manifest->format == 1) manifest->self.key.step = step_in_name(storage_, folder);
  add_copy({folder, std::move(*manifest)});
}

void Catalog::add_copy(Found copy) {
  if (wanted_step_.value_or(copy.manifest.self.key.step) != copy.manifest.self.key.step) return;
  const auto rank_of = [&](const Found& found) {
    const Manifest& manifest = found.manifest;
    return std::tuple(manifest.format, manifest.directory_id == directory_id_,
                      manifest.format == 1 ? 0 : manifest.self.key.run, manifest.self.key.step);
  };
  const auto place = std::ranges::lower_bound(copies_, rank_of(copy), {}, rank_of);
  copies_.insert(place, std::move(copy));
}

bool Catalog::ranks_before(const Found& copy, const Found& other) const {
  const Key copied = copy.manifest.self.key, home = other.manifest.self.key;
  if (copy.manifest.format == 1) return other.manifest.format == 1 && copied.step > home.step;
  return copy.manifest.directory_id == directory_id_ && copied > home;
}

// In this order, a job that commits or prunes it at the same moment is not taken for damage.
bool Catalog::lost_its_manifest(const std::string& folder, Key place) const {
  if (is_pending(storage_, place)) return false;
  std::string start(kRankFileStart.size(), '\0');
  try {
    storage_.read(storage::join(folder, rank_file(0)), 0, std::as_writable_bytes(std::span(start)));
  } catch (const storage::Missing&) {
    return false;
  }
  return start == kRankFileStart && !storage_.examine(storage::join(folder, kManifestFile)) &&
         !is_pending(storage_, place);
}

void Catalog::note_damage(const std::string& folder, std::string_view damage) {
  const std::string description = strformat("{}: {}", storage_.locate(folder), damage);
  log_warning("passing over the damaged checkpoint {}", description);
  if (first_damage_.empty()) first_damage_ = description;
}

}  // namespace rankwise::checkpoint
