#pragma once

#include "controller/caches.h"

/// A pod whose job label is taken off leaves the caches, and goes on training.
namespace rankwise::controller {

/// Puts the label back on a pod of this job, and returns the pod as it then is.
Json restore_job_label(const kube::Client& client, const job::Job& job, Json pod);

/// Asks the server for each pod of the job's set that the caches lack, before it counts as deleted.
void recall_strays(const kube::Client& client, Caches& caches, const job::Job& job);

}  // namespace rankwise::controller
