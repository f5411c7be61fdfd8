#include "cli/cluster/charts.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace rankwise::cli {
namespace {

std::vector<double> means_of(const std::vector<double>& values, std::size_t count) {
  std::vector<double> means(count);
  for (std::size_t bar = 0; bar < count; ++bar) {
    const std::size_t begin = bar * values.size() / count;
    const std::size_t end = (bar + 1) * values.size() / count;
    for (std::size_t i = begin; i < end; ++i)
      means[bar] += values[i] / static_cast<double>(end - begin);
  }
  return means;
}

}  // namespace

std::string sparkline(const std::vector<double>& values, std::size_t width) {
  constexpr std::array kBars{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const std::vector<double> means = means_of(values, std::min(width, values.size()));
  double least = HUGE_VAL;
  double most = -HUGE_VAL;
  for (const double mean : means) {
    if (!std::isfinite(mean)) continue;
    least = std::min(least, mean);
    most = std::max(most, mean);
  }
  std::string line;
  for (const double mean : means) {
    const double height = (mean - least) / (most - least);
    const auto bar = std::isfinite(height) ? std::lround(height * (kBars.size() - 1)) : 0;
    line += std::isfinite(mean) ? kBars.at(bar) : "!";
  }
  return line;
}

std::string progress_bar(double fraction, int width) {
  std::string bar;
  for (int cell = 1; cell <= width; ++cell) bar += cell <= fraction * width ? "█" : "░";
  return bar;
}

}  // namespace rankwise::cli
