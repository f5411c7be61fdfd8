#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "data/sources/concatenation.h"

namespace rankwise::sources {

inline constexpr std::size_t kMaxBlendedSources = 4096;

/// While this lives, blends on this thread shift their choice from each source by `turn` samples,
/// so that later epochs take the rest of one that is larger than its share. A loader sets it around
/// each batch, which reaches blends however deeply other datasets wrap them.
class BlendTurn {
 public:
  explicit BlendTurn(std::uint64_t turn);
  BlendTurn(const BlendTurn&) = delete;
  BlendTurn& operator=(const BlendTurn&) = delete;
  ~BlendTurn();

 private:
  std::uint64_t outer_;
};

/// Which source gives each sample of a blend, computed rather than stored.
///
/// The sources are split in two halves, whose samples interleave as evenly as whole numbers allow,
/// and so on within each half. So every prefix of the blend has each source's share to within
/// log2(sources) samples, and a look-up takes that many steps.
class BlendPlan {
 public:
  /// `size` defaults to the sum of the sources' sizes. Throws ConfigError.
  BlendPlan(const std::vector<std::uint64_t>& source_sizes, std::span<const double> weights,
            std::optional<std::int64_t> size);
  /// The plan whose `source_sizes()` and `counts()` these are.
  BlendPlan(std::vector<std::uint64_t> source_sizes, std::vector<std::uint64_t> counts);

  std::uint64_t size() const { return starts_.back(); }
  const std::vector<std::uint64_t>& source_sizes() const { return source_sizes_; }
  /// How many of the blend's samples come from each source.
  const std::vector<std::uint64_t>& counts() const { return counts_; }
  Place locate(std::uint64_t index) const;

 private:
  std::uint64_t sample_for_draw(std::size_t source, std::uint64_t draw) const;

  std::vector<std::uint64_t> source_sizes_;
  std::vector<std::uint64_t> counts_;
  std::vector<std::uint64_t> starts_{0};  // running totals of the counts
};

}  // namespace rankwise::sources
