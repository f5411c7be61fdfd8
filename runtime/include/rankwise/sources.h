#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "rankwise/dataset.h"

/// Datasets over memory-mapped files. Give one to a loader as `dataset<TokenDataset>(config)`, or
/// hold one inside a dataset of your own.
///
/// A path in a config may be a list, and may hold `*`, `?`, `[...]`, `{a,b}` and `{000..127}`; a
/// dataset has at most 32,768 files. A bad config throws ConfigError. A file that is missing,
/// truncated or inconsistent, also while in use, throws a DataError with its name and the cause.
/// Copies share the mappings, and any number of threads may read at once.
namespace rankwise {

/// Windows of `seq_len` + 1 tokens, as the int64 array "tokens". None spans two files.
///
///     path      raw, llm.c, `.npy` or Megatron files
///     seq_len
///     dtype     what raw files hold, such as "uint16"; optional for the others
///     stride    tokens from one window to the next; the default is `seq_len`
///     format    "auto" (the default), "raw", "llm.c", "npy" or "megatron"
class TokenDataset {
 public:
  explicit TokenDataset(const Config& config);

  std::uint64_t size() const;
  Sample get(std::uint64_t index, Generator& rng) const;
  void fill(const BatchRequest& request, ArrayWriter& batch) const;

 private:
  struct Files;
  std::shared_ptr<const Files> files_;
};

/// The rows of `.npy` and IDX files, which may be gzipped. The config gives each array's name and
/// path, as in `{{"x", "images.npy"}, {"y", "labels.npy"}}`; all must have as many rows.
class ArrayDataset {
 public:
  explicit ArrayDataset(const Config& config);

  std::uint64_t size() const;
  Sample get(std::uint64_t index, Generator& rng) const;
  void fill(const BatchRequest& request, ArrayWriter& batch) const;

 private:
  struct Column;
  std::shared_ptr<const std::vector<Column>> columns_;
};

/// The samples of WebDataset tar shards at "path": a uint8 array for each extension, and "__key__".
/// In a batch, "jpg" holds all the samples' bytes, and the int64 array "jpg/offsets" their bounds.
class TarDataset {
 public:
  explicit TarDataset(const Config& config);

  std::uint64_t size() const;
  Sample get(std::uint64_t index, Generator& rng) const;
  void fill(const BatchRequest& request, ArrayWriter& batch) const;

 private:
  struct Shards;
  std::shared_ptr<const Shards> shards_;
};

/// Up to 4,096 datasets of any type that has `get`, interleaved by weight with no table. A source
/// that is too small for its share repeats; one that is too large is thinned evenly, and a loader
/// takes other samples of it in each epoch.
class BlendedDataset {
 public:
  /// What a loader takes. `size` defaults to the sum of the sources' sizes.
  static Dataset of(const std::vector<Dataset>& sources, const std::vector<double>& weights,
                    std::optional<std::uint64_t> size = std::nullopt);

  /// Takes the config that `of` made.
  explicit BlendedDataset(const Config& config);

  std::uint64_t size() const;
  Sample get(std::uint64_t index, Generator& rng) const;

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

}  // namespace rankwise
