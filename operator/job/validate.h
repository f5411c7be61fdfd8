#pragma once

#include <string>
#include <vector>

#include "job/json.h"

namespace rankwise::job {

inline constexpr const char* kNoSizeFits =
    "must hold a size from minNodes to nodes whose ranks the parallelism divides";

struct Problem {
  /// Such as "spec.restart.preload".
  std::string field;
  std::string message;

  bool operator==(const Problem&) const = default;
};

/// What the CRD's CEL rules refuse in a new TrainingJob. Types, ranges and unknown fields are the
/// schema's business. `Job::problems` has these and the few that only the operator can find.
std::vector<Problem> validate(const Json& job);

}  // namespace rankwise::job
