#pragma once

#include <optional>

#include "job/status.h"

namespace rankwise::job {

/// How one pod was lost, and what that should cost.
struct Loss {
  enum class Cost {
    free,
    /// It may be the job's own doing. Charged once it keeps happening to a job that gets nowhere.
    unexplained,
    charged,
  };

  Cost cost = Cost::free;
  /// Unless the pod failed by itself, `log_tail` says what happened.
  Failure failure;
  /// Its machine or its agent does not answer, so it will not end in an orderly way.
  bool is_unresponsive = false;
  /// When it last did, if that is known.
  std::optional<Timestamp> last_heard;
};

}  // namespace rankwise::job
