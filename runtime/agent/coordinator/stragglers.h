#pragma once

#include <map>
#include <optional>

#include "agent/messages.h"

namespace rankwise::agent {

/// Finds the rank that holds the others up. Collectives make every rank's steps equally long, so
/// what gives it away is that it waits least for the others, is often a step behind, or waits
/// longest for data. Pure.
class Stragglers {
 public:
  /// Call it at a steady pace, with each node's latest.
  std::optional<int> sample(const std::map<int, Pulse>& pulses);

 private:
  /// Of the last samples, with the oldest fading.
  struct Average {
    double value = 0;
    int count = 0;

    void add(double sample);
  };
  struct Waits {
    Time until;
    double seconds = 0;
    Average share;
  };

  std::optional<int> least_waiting(const std::map<int, Pulse>& pulses);
  std::optional<int> trailing(const std::map<int, Pulse>& pulses);

  std::map<int, Waits> waits_;
  /// In steps behind the leader.
  std::map<int, Average> lags_;
};

}  // namespace rankwise::agent
