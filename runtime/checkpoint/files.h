#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "rankwise/config.h"

/// File operations that last through a power cut. All throw Error and name the path.
namespace rankwise::checkpoint {

using Path = std::filesystem::path;
/// By path within a folder.
using FileSizes = std::map<std::string, std::uint64_t>;

/// False if it exists already. Exactly one of several callers gets true, on NFS too.
bool make_folder(const Path& folder);
void make_folder_and_parents(const Path& folder);

/// The names in a folder; none if it does not exist.
std::vector<std::string> list_folder(const Path& folder);
/// Those that are numbers as we write them, highest first.
std::vector<std::int64_t> numbers_in(const Path& folder);
/// Empty if it does not exist.
std::optional<std::uint64_t> size_of_file(const Path& path);

void sync_path(const Path& path);
/// Syncs a folder and all the files and folders below it. Links are not followed.
FileSizes sync_tree(const Path& folder);

/// The file appears whole or not at all. Throws ConfigError for a value that JSON would change.
void write_json(const Path& path, const Config& value);
/// Throws ConfigError for a file that is not JSON or is over 256 MiB.
Config read_json(const Path& path);

}  // namespace rankwise::checkpoint
