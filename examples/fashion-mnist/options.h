#pragma once

#include <optional>
#include <string>

namespace fashion {

struct Options {
  std::string data = "/usr/share/datasets/fashion-mnist";
  int epochs = 3;
  /// Over all ranks, so that every job size sees the same batches.
  int batch_size = 240;
  int workers = 1;
  /// Empty for no checkpoints.
  std::string checkpoint_dir;
  int checkpoint_every = 100;
};

/// Empty after printing the help. Throws ConfigError for a bad command line.
std::optional<Options> parse_options(int argc, char** argv);

}  // namespace fashion
