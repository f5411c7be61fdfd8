#pragma once

#include "checkpoint/format/manifest.h"

/// What the ranks' code wrote into the folder of a save.
namespace rankwise::checkpoint {

/// With no sizes or checksums yet. Throws Error for a file that a process of this machine still has
/// open for writing, and ConfigError for what a manifest cannot list.
Contents list_user_files(const Path& folder);

/// For a folder that all nodes share. Unwritten pages belong to a node, so each syncs every file,
/// but reads only its share of them for the checksums.
void sync_user_files(const Storage& storage, const std::string& folder, Contents& contents,
                     int node, int nodes);
/// Gives its checksum to each file that has none.
void complete_checksums(const Storage& storage, const std::string& folder, Contents& contents);

/// Copies the files from `local` to `folder` in the object store.
void upload_user_files(const Path& local, Storage& storage, const std::string& folder,
                       Contents& contents);

/// Throws Error if they disagree about a file.
void merge_into(Contents& all, Contents part);

}  // namespace rankwise::checkpoint
