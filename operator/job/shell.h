#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rankwise::job {

/// The simple commands of a shell script, each as its words without quotes. It expands nothing:
/// a substitution stays inside its word.
std::vector<std::vector<std::string>> split_script(std::string_view script);

}  // namespace rankwise::job
