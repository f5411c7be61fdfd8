#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "checkpoint/format/safetensors.h"

namespace rankwise::checkpoint {

/// What one tracked object gave for a save.
struct ObjectState {
  /// Tagged JSON, with the tensors by name.
  std::string state;
  std::vector<TensorInfo> tensors;
  TensorSource source;
  /// The same, but a tensor on a GPU stays there. Unset if none is.
  TensorSource source_in_place;
};

/// What one rank stores beside the user's files.
struct RankState {
  Config generators;
  std::map<std::string, ObjectState> tracked;
  Config loaders;
  /// The addresses of tensors on a GPU that nothing changes before the optimizer's next step.
  std::set<std::uintptr_t> steady;
};

/// The `replicated` with which each name is tracked.
using TrackedNames = std::map<std::string, std::optional<bool>>;

}  // namespace rankwise::checkpoint
