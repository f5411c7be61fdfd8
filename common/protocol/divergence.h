#pragma once

#include <cstdint>

namespace rankwise::protocol {

/// A reported loss that stopped being finite.
struct Divergence {
  int attempt = 0;
  /// Of the first report that was not finite.
  std::int64_t step = 0;
  /// What this attempt or an earlier one kept of this step or a later one may hold the cause. A
  /// loss is computed before its step changes the weights, so that is the last finite report's.
  std::int64_t unsound_from = 0;

  bool operator==(const Divergence&) const = default;
};

void fields(Divergence& divergence, auto& field) {
  field("attempt", divergence.attempt)("step", divergence.step);
  field("unsoundFrom", divergence.unsound_from);
}

}  // namespace rankwise::protocol
