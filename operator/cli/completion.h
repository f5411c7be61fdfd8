#pragma once

#include <map>
#include <string>
#include <vector>

namespace rankwise::cli {

/// What can be typed, as the flag parser knows it.
struct Grammar {
  struct Flag {
    /// With their dashes.
    std::vector<std::string> names;
    bool takes_value = false;
    /// The kind of value, such as FILE, or its choices joined by '|'.
    std::string value;
    std::string description;
  };
  struct Verb {
    std::string description;
    bool takes_job = false;
    std::vector<Flag> flags;
  };

  /// The verb "" holds the flags that all take.
  std::map<std::string, Verb> verbs;
};

/// Answers kubectl's completion protocol: a candidate a line for the last of `words`, then a
/// directive. A cluster that cannot be asked gives no candidates.
std::string complete(const Grammar& grammar, std::vector<std::string> words);

}  // namespace rankwise::cli
