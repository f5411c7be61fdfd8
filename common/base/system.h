#pragma once

#include <string>

namespace rankwise {

/// Empty if the file cannot be read.
std::string read_small_file(const std::string& path);

/// Sixteen random hexadecimal digits.
std::string random_name();

}  // namespace rankwise
