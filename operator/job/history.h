#pragma once

#include "job/reconcile.h"
#include "protocol/history.h"

/// What a job's TrainingHistory gets from the things that the operator sees. Pure.
namespace rankwise::job {

double unix_seconds(Time time);

/// The last failures and losses.
protocol::History faults_in(const Status& status);
/// The samples in the agents' reports.
protocol::History samples_in(const Status& status, const Observed& observed);
/// All else. It costs in proportion to the job's size.
protocol::History events_in(const Decision& decision, const Observed& observed, Time now);

Json render_history(const Job& job, const protocol::History& history);

}  // namespace rankwise::job
