#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace rankwise::job {

struct ShellWord {
  /// Without quotes.
  std::string text;
  /// Where it is written in the script, with them.
  std::size_t begin = 0;
  std::size_t end = 0;
};

/// The simple commands of a shell script. It expands nothing: a substitution stays inside its word.
std::vector<std::vector<ShellWord>> split_script(std::string_view script);

}  // namespace rankwise::job
