#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "agent/launch.h"

namespace rankwise::agent {

struct Flag {
  /// With dashes. Underscores are taken too, as torchrun takes them.
  std::string name;
  /// What the help calls its value. Empty for a switch.
  std::string value_name;
  /// Empty to leave it out of the help.
  std::string help;
  /// Gets the flag or variable as the user spelled it, and its value. Throws ConfigError.
  std::function<void(const std::string& source, const std::string& value)> apply;
  char letter = 0;
};

/// Applies the flags at the start of `arguments`, whose first is the subcommand's name, and returns
/// the rest untouched. A flag that is absent is taken from `variable_prefix` plus its name in
/// capitals, unless the prefix is empty.
std::vector<std::string> parse_flags(const std::vector<Flag>& flags, std::span<char*> arguments,
                                     const std::string& variable_prefix);

std::string describe_flags(const std::vector<Flag>& flags);

int parse_count(const std::string& source, const std::string& value);
std::vector<std::string> split_at_commas(const std::string& value);

/// The flags that `rankwise run` and a pod's agent share.
std::vector<Flag> recovery_flags(LaunchOptions& options);

}  // namespace rankwise::agent
