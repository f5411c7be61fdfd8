#pragma once

#include <string>

#include "checkpoint/format/manifest.h"

/// All that removes anything from a directory. A folder that is being filled or emptied has a note
/// at the root, so that what a kill leaves is found without a search, and is told from damage.
namespace rankwise::checkpoint {

void note_save(Storage& storage, Key key);
void drop_note(Storage& storage, Key key);
bool is_pending(const Storage& storage, Key key);

/// Where the ranks of a save in the background leave word for each other.
std::string receipts_folder(Key key);

/// Removes what the manifest lists, unless the checkpoint is damaged or is no longer that save.
void prune(Storage& storage, const SaveId& save);
/// Removes what the unfinished saves and prunings of runs up to `run` left.
void tidy(Storage& storage, std::int64_t run);

bool is_link(const Storage& storage, const std::string& name);

}  // namespace rankwise::checkpoint
