#include "data/sources/blend_plan.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

namespace rankwise::sources {
namespace {

using Wide = unsigned __int128;

thread_local std::uint64_t current_turn = 0;

std::uint64_t scaled(std::uint64_t value, std::uint64_t numerator, std::uint64_t denominator) {
  return static_cast<std::uint64_t>(Wide{value} * numerator / denominator);
}

void check_weights(std::span<const std::uint64_t> sizes, std::span<const double> weights) {
  if (sizes.empty() || sizes.size() > kMaxBlendedSources) {
    throw ConfigError(
        strformat("a blend needs 1 to {} sources, not {}", kMaxBlendedSources, sizes.size()));
  }
  if (weights.size() != sizes.size()) {
    throw ConfigError(
        strformat("a blend of {} sources has {} weights", sizes.size(), weights.size()));
  }
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    if (!std::isfinite(weights[i]) || weights[i] < 0) {
      throw ConfigError(
          strformat("weight {} is {}; it must be finite and at least 0", i, weights[i]));
    }
    if (weights[i] > 0 && sizes[i] == 0) {
      throw ConfigError(strformat("source {} has the weight {} but no samples", i, weights[i]));
    }
  }
  if (std::ranges::max(weights) == 0) throw ConfigError("a blend needs a weight above 0");
}

/// Shares out `total` by largest remainder, in integers so that every machine agrees.
std::vector<std::uint64_t> apportion(std::span<const double> weights, std::uint64_t total) {
  const int exponent = std::ilogb(std::ranges::max(weights));
  std::vector<Wide> units;
  for (const double weight : weights) {
    units.push_back(static_cast<std::uint64_t>(std::ldexp(weight, 62 - exponent)));
  }
  const Wide sum = std::accumulate(units.begin(), units.end(), Wide{0});
  std::vector<std::uint64_t> counts;
  std::uint64_t left = total;
  for (const Wide unit : units) left -= counts.emplace_back(unit * total / sum);
  std::vector<std::size_t> order(units.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](std::size_t i) { return std::pair(sum - units[i] * total % sum, i); });
  for (std::size_t i = 0; i < left; ++i) ++counts[order[i]];
  return counts;
}

std::vector<std::uint64_t> counts_of(std::span<const std::uint64_t> sizes,
                                     std::span<const double> weights,
                                     std::optional<std::int64_t> size) {
  check_weights(sizes, weights);
  if (size && *size < 1) throw ConfigError(strformat("size must be at least 1, not {}", *size));
  const Wide total = size ? *size : std::accumulate(sizes.begin(), sizes.end(), Wide{0});
  if (total > std::numeric_limits<std::int64_t>::max()) {
    throw ConfigError("the sources have 2^63 samples or more together, so the blend needs a size");
  }
  return apportion(weights, total);
}

}  // namespace

BlendTurn::BlendTurn(std::uint64_t turn) : outer_(std::exchange(current_turn, turn)) {}

BlendTurn::~BlendTurn() { current_turn = outer_; }

BlendPlan::BlendPlan(const std::vector<std::uint64_t>& source_sizes,
                     std::span<const double> weights, std::optional<std::int64_t> size)
    : BlendPlan(source_sizes, counts_of(source_sizes, weights, size)) {}

BlendPlan::BlendPlan(std::vector<std::uint64_t> source_sizes, std::vector<std::uint64_t> counts)
    : source_sizes_(std::move(source_sizes)), counts_(std::move(counts)) {
  std::partial_sum(counts_.begin(), counts_.end(), std::back_inserter(starts_));
}

Place BlendPlan::locate(std::uint64_t index) const {
  require_index(index, size());
  std::size_t first = 0;
  std::size_t end = source_sizes_.size();
  while (end - first > 1) {
    const std::size_t middle = std::midpoint(first, end);
    const std::uint64_t lower = starts_[middle] - starts_[first];
    const std::uint64_t both = starts_[end] - starts_[first];
    const std::uint64_t lower_before = scaled(index, lower, both);
    if (scaled(index + 1, lower, both) > lower_before) {
      index = lower_before;
      end = middle;
    } else {
      index -= lower_before;
      first = middle;
    }
  }
  return {first, sample_for_draw(first, index)};
}

// Whole passes over the source come first. The last, partial one is spread over all of it, so that
// a source with a small weight is not reduced to its first files.
std::uint64_t BlendPlan::sample_for_draw(std::size_t source, std::uint64_t draw) const {
  const std::uint64_t size = source_sizes_[source];
  const std::uint64_t partial = counts_[source] % size;
  const std::uint64_t whole = counts_[source] - partial;
  if (draw < whole) return draw % size;
  return (scaled(draw - whole, size, partial) + current_turn % size) % size;
}

}  // namespace rankwise::sources
