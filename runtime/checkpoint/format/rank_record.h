#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/format/manifest.h"
#include "checkpoint/format/tensor.h"

/// A rank's file in a checkpoint: its generators, and what it tracked.
namespace rankwise::checkpoint {

struct TensorRecord {
  TensorInfo info;
  /// The rank in whose file the bytes are.
  int holder = 0;
  /// Of its description and its bytes. Empty if no other rank could have held the same.
  std::string digest;
};

/// On which ranks an object's replicated tensors turned out to be equal.
enum class Agreement { all_ranks, replicas, none };

struct ObjectRecord {
  /// The state as tagged JSON, with tensors by name. Empty if it is that of rank 0.
  std::string state;
  std::vector<TensorRecord> tensors;
  Agreement agreement = Agreement::all_ranks;
};

struct RankRecord {
  Config generators;
  std::map<std::string, ObjectRecord> tracked;
  /// From LiveLoaders. Null in format 1.
  Config loaders;
};

/// Every file that `encode` makes begins so.
inline constexpr std::string_view kRankFileStart = R"({"format":2,)";

/// Throws ConfigError past the limit of 256 MiB.
std::string encode(RankRecord record);
/// Reads formats 1 and 2. Throws ConfigError.
RankRecord decode_rank_record(std::string_view text);

}  // namespace rankwise::checkpoint
