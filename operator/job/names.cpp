#include "job/names.h"

#include "base/strformat.h"
#include "job/training_job.h"

namespace rankwise::job {

std::string pod_name(const Job& job, int set, int node_rank) {
  return strformat("{}-{}-{}", job.name, set, node_rank);
}

std::string host_name(const Job& job, int node_rank) {
  return strformat("{}-{}", job.name, node_rank);
}

std::string group_name(const Job& job, int set) {
  // Short enough for a label's value with any set number.
  return strformat("{:.43}-{:.8}-{}", job.name, job.uid, set);
}

std::string token_secret_name(const Job& job) {
  return strformat("{}-{:.8}-token", job.name, job.uid);
}

std::string set_identity(const Job& job, int set) { return strformat("{:.8}/{}", job.uid, set); }

}  // namespace rankwise::job
