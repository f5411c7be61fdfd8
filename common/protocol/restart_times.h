#pragma once

#include <string>

namespace rankwise::protocol {

/// Where the time of one restart went, from the fault to the end of the next step, in seconds.
struct RestartTimes {
  /// The one that it began.
  int attempt = 0;
  /// Until the coordinator knew of the fault.
  double finding = 0;
  /// Until the last attempt's ranks were gone.
  double stopping = 0;
  /// Until the new ranks turned to each other. It includes any wait for a pod, and the imports.
  double starting = 0;
  double joining = 0;
  /// Until they had resumed.
  double loading = 0;
  double first_step = 0;

  bool operator==(const RestartTimes&) const = default;
};

void fields(RestartTimes& times, auto& field) {
  field("attempt", times.attempt)("finding", times.finding)("stopping", times.stopping);
  field("starting", times.starting)("joining", times.joining)("loading", times.loading);
  field("firstStep", times.first_step);
}

/// Throws ConfigError for a number out of range.
void check_bounds(RestartTimes& times);

/// One sentence, for the log and for an Event.
std::string describe(const RestartTimes& times);

}  // namespace rankwise::protocol
