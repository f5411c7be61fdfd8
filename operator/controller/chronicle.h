#pragma once

#include "base/wait.h"
#include "job/history.h"
#include "kube/client.h"

namespace rankwise::controller {

/// Gathers what one job's TrainingHistory lacks, and adds it now and then: soon after a fault, and
/// ever more rarely as a calm job ages. Nothing depends on it, so it never fails a pass.
class Chronicle {
 public:
  void note(const job::Job& job, const job::Decision& decision, const job::Observed& observed,
            job::Time now);
  /// Returns when to call it next.
  Deadline write_if_due(const kube::Client& client, const job::Job& job);

 private:
  void write(const kube::Client& client, const job::Job& job);

  protocol::History pending_;
  Deadline began_ = Clock::now();
  Deadline due_ = kNoDeadline;
  /// Large records are written more rarely, to spare etcd.
  Deadline not_before_;
  int failures_ = 0;
};

}  // namespace rankwise::controller
