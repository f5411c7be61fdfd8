#pragma once

#include <map>
#include <optional>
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
};

/// What one rank stores beside the user's files.
struct RankState {
  Config generators;
  std::map<std::string, ObjectState> tracked;
  Config loaders;
};

/// The `replicated` with which each name is tracked.
using TrackedNames = std::map<std::string, std::optional<bool>>;

}  // namespace rankwise::checkpoint
