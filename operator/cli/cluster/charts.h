#pragma once

#include <string>
#include <vector>

namespace rankwise::cli {

/// At most `width` bars for all of `values`; `!` where one is not finite.
std::string sparkline(const std::vector<double>& values, std::size_t width);
std::string progress_bar(double fraction, int width);

}  // namespace rankwise::cli
