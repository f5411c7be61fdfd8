#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "job/shell.h"

namespace rankwise::job {

struct CommandWord : ShellWord {
  /// The word of the container's command line that holds it. Unset inside a second shell.
  std::optional<std::size_t> argument;
};

struct LauncherFlag {
  /// Without the leading dashes, and with '-' for '_'.
  std::string name;
  std::string value;
  /// The value, or the whole of `--name=value`.
  CommandWord word;
};

/// One use of a launcher, with the flags that are its own and not its script's.
struct LauncherCall {
  /// torchrun (`rankwise run` too), accelerate or deepspeed.
  std::string_view kind;
  std::vector<LauncherFlag> flags;
  /// A variable may bring more flags.
  bool is_opaque = false;
  bool is_in_shell = false;

  /// `arguments` follow the launcher's name.
  static LauncherCall read(std::string_view kind, std::span<const CommandWord> arguments);

  /// Null if it is not given.
  const LauncherFlag* find(std::string_view name) const;
  /// It is told to stay on one node.
  bool is_local() const;
  /// What it lacks to join the other pods; empty if it may.
  std::string why_alone(int processes_per_node) const;
};

}  // namespace rankwise::job
