#pragma once

#include "checkpoint/format/manifest.h"

namespace rankwise::checkpoint {

enum class Fetch { user_files, all_files };

/// A folder in which programs can open the files of a checkpoint in an object store. They are
/// downloaded and checked, once for each machine. The folder stays until this process ends, or
/// has asked for two other checkpoints of that directory. Throws Damaged.
Path local_folder(const Storage& storage, const Found& found, Fetch which);

}  // namespace rankwise::checkpoint
