#include "checkpoint/manifest.h"

#include "base/strformat.h"

namespace rankwise::checkpoint {
namespace {

// Covers the folder layout, the manifest and the ranks' state files.
constexpr int kFormat = 1;

Manifest manifest_from(const Config& json) {
  Manifest manifest{json.get<int>("world_size"), json.get<std::string>("topology")};
  for (const auto& [name, size] : json["files"].map()) {
    manifest.files[name] = size.as<std::uint64_t>();
  }
  return manifest;
}

Manifest read_manifest(const Path& path) {
  int format = 0;
  try {
    const Config json = read_json(path);
    format = json.get<int>("format");
    if (format == kFormat) return manifest_from(json);
  } catch (const ConfigError& error) {
    throw Damaged(error.what());
  }
  throw ConfigError(strformat("{} is of format {}, and this release of Rankwise reads format {}",
                              path.native(), format, kFormat));
}

}  // namespace

Path manifest_path(const Path& folder) { return folder / kOwnFolder / "manifest.json"; }

Path rank_state_path(const Path& folder, int rank) {
  return folder / kOwnFolder / strformat("rank-{}.json", rank);
}

void write_manifest(const Path& folder, const Manifest& manifest) {
  write_json(manifest_path(folder),
             {{"format", kFormat},
              {"world_size", manifest.world_size},
              {"topology", manifest.topology},
              {"files", Config::Map(manifest.files.begin(), manifest.files.end())}});
}

std::optional<Manifest> read_verified_manifest(const Path& folder) {
  if (!size_of_file(manifest_path(folder))) return std::nullopt;
  try {
    Manifest manifest = read_manifest(manifest_path(folder));
    for (const auto& [name, saved_size] : manifest.files) {
      const std::optional<std::uint64_t> size = size_of_file(folder / name);
      if (!size) throw Damaged(name + " is missing");
      if (size != saved_size) {
        throw Damaged(strformat("{} has {} bytes, and was saved with {}", name, *size, saved_size));
      }
    }
    return manifest;
  } catch (const Error&) {
    if (size_of_file(manifest_path(folder))) throw;
    return std::nullopt;  // a running job has just pruned it
  }
}

}  // namespace rankwise::checkpoint
