#pragma once

#include <cstdint>
#include <optional>

#include "rankwise/config.h"

/// What `state_dict()` gives. docs/loader.md describes the format.
namespace rankwise::data {

/// What a position has meaning for.
struct OrderIdentity {
  /// Unknown for an iterable dataset.
  std::optional<std::uint64_t> dataset_size;
  bool shuffle = false;
  /// The one that the program gave.
  std::optional<std::uint64_t> seed;
  /// FileMarks::contents, or 0 if the dataset has no native source.
  std::uint64_t files = 0;
  /// Whether replicas take slices of one order.
  bool splits = false;
};

struct Position {
  std::uint64_t epoch = 0;
  std::uint64_t samples = 0;
  /// What a sampler or a stream needs to get there, in a form of its own.
  Config progress;
};

struct LoaderState {
  Position position;
  std::uint64_t seed = 0;
  /// The epoch in which a state of version 1 was loaded. It ends with the samples that its release
  /// would have given: a sampler's are seeded by key, and blends turn only from the next one on.
  std::optional<std::uint64_t> upgraded_in;
};

Config encode(const LoaderState& state, const OrderIdentity& identity);
/// Throws ConfigError if the state is damaged, or does not fit `identity`.
LoaderState decode_loader_state(const Config& stored, const OrderIdentity& identity);

}  // namespace rankwise::data
