#include "protocol/restart_times.h"

#include "base/strformat.h"
#include "rankwise/error.h"

namespace rankwise::protocol {

void check_bounds(RestartTimes& times) {
  constexpr double kMost = 1e9;
  for (const double number : {static_cast<double>(times.attempt), times.finding, times.stopping,
                              times.starting, times.joining, times.loading, times.first_step}) {
    if (!(number >= 0 && number <= kMost)) throw ConfigError("a restart's time is out of range");
  }
}

std::string describe(const RestartTimes& times) {
  return strformat(
      "the restart into attempt {} took {:.2f} s: finding the fault {:.2f}, stopping {:.2f}, "
      "starting {:.2f}, joining {:.2f}, loading {:.2f}, first step {:.2f}",
      times.attempt,
      times.finding + times.stopping + times.starting + times.joining + times.loading +
          times.first_step,
      times.finding, times.stopping, times.starting, times.joining, times.loading,
      times.first_step);
}

}  // namespace rankwise::protocol
