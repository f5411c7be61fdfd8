#pragma once

#include <optional>
#include <string>

#include "checkpoint/files.h"

/// What Rankwise keeps inside a checkpoint's folder, beside the user's files.
namespace rankwise::checkpoint {

inline constexpr const char* kOwnFolder = "_rankwise";

/// Written last and removed first: a checkpoint counts for as long as it has one.
struct Manifest {
  int world_size = 1;
  std::string topology;
  FileSizes files;
};

/// A checkpoint that was whole once, and no longer is.
class Damaged : public Error {
 public:
  using Error::Error;
};

Path manifest_path(const Path& folder);
Path rank_state_path(const Path& folder, int rank);

void write_manifest(const Path& folder, const Manifest& manifest);
/// Empty if the save never finished. Throws Damaged if a file is missing or changed its size, and
/// ConfigError for a format that this release does not know.
std::optional<Manifest> read_verified_manifest(const Path& folder);

}  // namespace rankwise::checkpoint
