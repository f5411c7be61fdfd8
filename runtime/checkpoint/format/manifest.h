#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "rankwise/config.h"
#include "storage/storage.h"

/// What Rankwise keeps inside a checkpoint's folder. docs/checkpoint-format.md describes it.
namespace rankwise::checkpoint {

using storage::Path;
using storage::Storage;

inline constexpr int kFormat = 2;
inline constexpr const char* kOwnFolder = "_rankwise";
inline constexpr const char* kManifestFile = "_rankwise/manifest.json";
inline constexpr std::uint64_t kMaxJsonBytes = std::uint64_t{256} << 20;

/// A checkpoint that was whole once, and no longer is.
class Damaged : public Error {
 public:
  using Error::Error;
};

/// Later is greater. The run comes first, so ranks that were cut off cannot overtake a newer run.
struct Key {
  std::int64_t run = 0;
  std::int64_t step = 0;

  std::string folder() const;
  auto operator<=>(const Key&) const = default;
};

/// One save. The id tells it from anything else that may come to lie in its folder.
struct SaveId {
  Key key;
  std::string id;

  bool operator==(const SaveId&) const = default;
};

void fields(SaveId& save, auto& field) {
  field("run", save.key.run)("step", save.key.step)("id", save.id);
}

/// The start of the ranks that reached a state.
struct Origin {
  /// The same in all attempts of a job or a launch, and in no other.
  std::string launch;
  int attempt = 0;
};

void fields(Origin& origin, auto& field) {
  field("launch", origin.launch)("attempt", origin.attempt);
}

struct FileRecord {
  std::uint64_t size = 0;
  /// Format 1 has neither.
  std::string checksum, version;
};

/// By path within the checkpoint's folder.
struct Contents {
  std::map<std::string, FileRecord> files;
  std::set<std::string> folders;
  /// Each with its target.
  std::map<std::string, std::string> links;
};

/// Written last and removed first: a checkpoint counts for as long as it has one.
struct Manifest {
  int format = kFormat;
  /// Where it was saved, which a copy does not change. Format 1 does not say.
  SaveId self;
  std::string directory_id;
  int world_size = 1;
  std::string topology;
  Contents contents;

  /// What its run had last saved or resumed from.
  std::optional<SaveId> parent;
  /// The nearest ancestor that may be pruned, which in turn names the next.
  std::optional<SaveId> older;
  bool pinned = false;
  /// It was written in the background, and so has no files of the user's.
  bool is_snapshot = false;
  /// The reported losses that were not finite.
  std::set<std::string> not_finite;
  /// The last step at which they were all finite, on every rank that reports one.
  std::optional<std::int64_t> last_sound_step;
  /// The tracked objects that hold tensors.
  std::set<std::string> with_tensors;
  Origin origin;
};

/// A checkpoint, and where it lies now.
struct Found {
  std::string folder;
  Manifest manifest;

  std::string file(std::string_view name) const { return storage::join(folder, name); }
};

std::string rank_file(int rank);
/// Whether the ranks' code wrote it, and not Rankwise.
bool is_user_file(std::string_view name);

/// The readers throw ConfigError.
Config to_config(const Contents& contents);
Contents contents_from(const Config& json);
Config to_config(const Found& found);
Found found_from(const Config& json);

/// Empty if there is none. Throws Damaged, and ConfigError for a format of a later release.
std::optional<Manifest> read_manifest(const Storage& storage, const std::string& folder);
/// For the other ranks. The contents grow with the job, so they are left to `with_contents`.
std::string outline_of(Found found);
/// Reads them from storage if it lacks them. Throws Damaged.
Found with_contents(const Storage& storage, Found found);
/// Throws ConfigError if it could not be read back.
void write_manifest(Storage& storage, const Manifest& manifest);

}  // namespace rankwise::checkpoint
