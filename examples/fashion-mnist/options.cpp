#include "options.h"

#include <rankwise/error.h>

#include <charconv>
#include <iostream>

namespace fashion {
namespace {

constexpr const char* kHelp = R"(Trains a small network on Fashion-MNIST, alone or under a launcher:

  rankwise run --nproc-per-node 4 fashion-mnist [FLAG VALUE]...

  --data FOLDER         the four gzipped IDX files (/usr/share/datasets/fashion-mnist)
  --epochs N            (3)
  --batch-size N        samples in a step, over all ranks (240)
  --workers N           loader processes for each rank (1)
  --checkpoint-dir DIR  saves there, also when told to stop, and resumes from there
  --checkpoint-every N  steps between saves (100)
)";

int positive(const std::string& flag, const std::string& text) {
  int value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value < 1) {
    throw rankwise::ConfigError(flag + " needs a positive number, got '" + text + "'");
  }
  return value;
}

}  // namespace

std::optional<Options> parse_options(int argc, char** argv) {
  Options options;
  for (int i = 1; i < argc; ++i) {
    const std::string argument = argv[i];
    const std::string flag = argument.substr(0, argument.find('='));
    const auto value = [&]() -> std::string {
      if (flag != argument) return argument.substr(flag.size() + 1);
      if (++i == argc) throw rankwise::ConfigError(flag + " needs a value");
      return argv[i];
    };
    if (flag == "--help" || flag == "-h") {
      std::cout << kHelp;
      return {};
    } else if (flag == "--data") {
      options.data = value();
    } else if (flag == "--epochs") {
      options.epochs = positive(flag, value());
    } else if (flag == "--batch-size") {
      options.batch_size = positive(flag, value());
    } else if (flag == "--workers") {
      options.workers = positive(flag, value());
    } else if (flag == "--checkpoint-dir") {
      options.checkpoint_dir = value();
    } else if (flag == "--checkpoint-every") {
      options.checkpoint_every = positive(flag, value());
    } else {
      throw rankwise::ConfigError("unknown flag '" + flag + "'; see --help");
    }
  }
  return options;
}

}  // namespace fashion
