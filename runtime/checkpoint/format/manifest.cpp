#include "checkpoint/format/manifest.h"

#include <algorithm>

#include "base/json_fields.h"
#include "base/strformat.h"
#include "checkpoint/format/checksum.h"

namespace rankwise::checkpoint {
namespace {

/// Files are removed and downloaded by these names, so none may lead out of the folder.
std::string inner_path(const std::string& name) {
  const Path path(name);
  if (name.empty() || path.is_absolute() || std::ranges::count(path, Path("..")) > 0) {
    throw ConfigError(strformat("\"{:.80}\" is not a path inside a checkpoint", name));
  }
  return name;
}

Config list_of(const std::set<std::string>& names) {
  return Config::List(names.begin(), names.end());
}

std::set<std::string> set_of(const Config& list) {
  const auto names = list.as<std::vector<std::string>>();
  return {names.begin(), names.end()};
}

Config to_config(const std::optional<SaveId>& save) {
  if (!save) return nullptr;
  return {{"run", save->key.run}, {"step", save->key.step}, {"id", save->id}};
}

SaveId save_from(const Config& json) {
  return {{json.get<std::int64_t>("run"), json.get<std::int64_t>("step")},
          json.get<std::string>("id")};
}

Config to_config(const Manifest& manifest) {
  Config json = to_config(manifest.contents);
  json.set("format", manifest.format).set("self", to_config(manifest.self));
  json.set("directory", manifest.directory_id).set("pinned", manifest.pinned);
  json.set("world_size", manifest.world_size).set("topology", manifest.topology);
  json.set("parent", to_config(manifest.parent)).set("older", to_config(manifest.older));
  json.set("not_finite", list_of(manifest.not_finite));
  if (manifest.last_sound_step) json.set("last_sound_step", *manifest.last_sound_step);
  if (manifest.is_snapshot) json.set("snapshot", true);
  json.set("with_tensors", list_of(manifest.with_tensors));
  json.set("origin", write_json(manifest.origin));
  return json;
}

Manifest manifest_from(const Config& json) {
  Manifest manifest{.format = json.get<int>("format"),
                    .self = save_from(json["self"]),
                    .directory_id = json.get<std::string>("directory"),
                    .world_size = json.get<int>("world_size"),
                    .topology = json.get<std::string>("topology"),
                    .contents = contents_from(json),
                    .pinned = json.get<bool>("pinned"),
                    .is_snapshot = json.get<bool>("snapshot", false),
                    .not_finite = set_of(json["not_finite"]),
                    .with_tensors = set_of(json["with_tensors"])};
  if (json.contains("last_sound_step")) {
    manifest.last_sound_step = json.get<std::int64_t>("last_sound_step");
  }
  if (json.contains("origin")) read_json(json["origin"], manifest.origin);
  if (!json["parent"].is_null()) manifest.parent = save_from(json["parent"]);
  if (!json["older"].is_null()) manifest.older = save_from(json["older"]);
  return manifest;
}

Manifest from_format_1(const Config& json) {
  Manifest manifest{.format = 1,
                    .world_size = json.get<int>("world_size"),
                    .topology = json.get<std::string>("topology")};
  for (const auto& [name, size] : json["files"].map()) {
    manifest.contents.files[inner_path(name)] = {size.as<std::uint64_t>()};
  }
  return manifest;
}

Manifest from_format_2(const Config& json) {
  Config::Map rest = json.map();
  rest.erase("checksum");
  if (checksum_of(Config(std::move(rest)).dump()) != json.get<std::string>("checksum")) {
    throw ConfigError("it does not match its checksum");
  }
  return manifest_from(json);
}

}  // namespace

std::string Key::folder() const { return strformat("{}/{}", run, step); }

std::string rank_file(int rank) { return strformat("{}/rank-{}.json", kOwnFolder, rank); }

bool is_user_file(std::string_view name) { return name.substr(0, name.find('/')) != kOwnFolder; }

Config to_config(const Contents& contents) {
  Config::Map files;
  for (const auto& [name, file] : contents.files) {
    files[name] = {{"size", file.size}, {"xxh3", file.checksum}, {"version", file.version}};
  }
  Config json{{"folders", list_of(contents.folders)},
              {"links", Config::Map(contents.links.begin(), contents.links.end())}};
  json.set("files", std::move(files));
  return json;
}

Contents contents_from(const Config& json) {
  Contents contents;
  for (const auto& [name, file] : json["files"].map()) {
    contents.files[inner_path(name)] = {file.get<std::uint64_t>("size"),
                                        file.get<std::string>("xxh3"),
                                        file.get<std::string>("version")};
  }
  for (const std::string& name : set_of(json["folders"])) contents.folders.insert(inner_path(name));
  for (const auto& [name, target] : json["links"].map()) {
    contents.links[inner_path(name)] = target.as<std::string>();
  }
  return contents;
}

Config to_config(const Found& found) {
  return to_config(found.manifest).set("folder", found.folder);
}

Found found_from(const Config& json) {
  return {json.get<std::string>("folder"), manifest_from(json)};
}

std::optional<Manifest> read_manifest(const Storage& storage, const std::string& folder) {
  const std::string name = storage::join(folder, kManifestFile);
  int format = 0;
  try {
    const std::optional<std::string> text = read_text(storage, name, kMaxJsonBytes);
    if (!text) return std::nullopt;
    const Config json = Config::parse(*text);
    format = json.get<int>("format");
    if (format == 1) return from_format_1(json);
    if (format <= kFormat) return from_format_2(json);
  } catch (const ConfigError& error) {
    throw Damaged(strformat("{}: {}", kManifestFile, error.what()));
  }
  throw ConfigError(strformat("{} is of format {}, and this release of Rankwise reads up to {}",
                              storage.locate(name), format, kFormat));
}

std::string outline_of(Found found) {
  found.manifest.contents = {};
  return to_config(found).dump();
}

Found with_contents(const Storage& storage, Found found) {
  if (!found.manifest.contents.files.empty()) return found;
  std::optional<Manifest> stored = read_manifest(storage, found.folder);
  if (!stored || stored->self.id != found.manifest.self.id)
    throw Damaged(strformat("{} is missing, or is of another save", kManifestFile));
  found.manifest.contents = std::move(stored->contents);
  return found;
}

void write_manifest(Storage& storage, const Manifest& manifest) {
  Config json = to_config(manifest);
  const std::string checksum = checksum_of(json.dump());
  const std::string text = json.set("checksum", checksum).dump() + '\n';
  if (text.size() > kMaxJsonBytes) {
    throw ConfigError(strformat("a list of {} files is over the manifest's limit of 256 MiB",
                                manifest.contents.files.size()));
  }
  write_text(storage, storage::join(manifest.self.key.folder(), kManifestFile), text);
}

}  // namespace rankwise::checkpoint
