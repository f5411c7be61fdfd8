#pragma once

#include <memory>

#include "storage/storage.h"

namespace rankwise::storage {

/// Needs only `mkdir`, `rename` and exclusive creation, which network file systems have too.
std::unique_ptr<Storage> open_folder(const Path& root);

/// Makes a folder and its parents, so that they last through a power cut.
void make_folders(const Path& folder);
/// Puts a file or a folder's entries on disk, and returns what it is then.
FileInfo sync_path(const Path& path);

}  // namespace rankwise::storage
