#pragma once

#include "agent/node/seams.h"
#include "agent/process/rank.h"

namespace rankwise::agent {

/// `healthCheck.command` as a real process. It runs while the node has no ranks.
class CheckProcess final : public HealthCheck {
 public:
  explicit CheckProcess(const NodeServices& services);

  Deadline advance(Time now) override;
  std::optional<CheckResult> result() const override { return result_; }

 private:
  void fail(const std::string& how, bool could_not_run = false);

  NodeServices services_;
  ProcessOutput output_;
  std::unique_ptr<const Child> child_;
  Deadline deadline_;
  std::optional<CheckResult> result_;
};

}  // namespace rankwise::agent
