#include "job/names.h"

#include "base/strformat.h"
#include "job/training_job.h"

namespace rankwise::job {

std::string pod_name(const Job& job, int set, int node_rank) {
  return strformat("{}-{}-{}", job.name, set, node_rank);
}

std::string pod_name(const Job& job, const SetRecord& set, MemberId member) {
  const int number = static_cast<int>(member);
  return number < set.nodes ? pod_name(job, set.number, number)
                            : strformat("{}-{}-m{}", job.name, set.number, number);
}

int member_port(const Job& job, MemberId member) {
  if (!job.spec.host_network || member == MemberId{0}) return job.spec.agent_port;
  // Such pods may share a machine. These lie below the usual master port and Kubernetes' node
  // ports.
  constexpr unsigned kFirst = 20000, kCount = 9000;
  unsigned start = 0;
  for (const unsigned char letter : job.uid) start = (start * 31 + letter) % kCount;
  return static_cast<int>(kFirst + (start + static_cast<unsigned>(member)) % kCount);
}

std::string host_name(const Job& job, int node_rank) {
  return strformat("{}-{}", job.name, node_rank);
}

std::string group_name(const Job& job, int set) {
  // Short enough for a label's value with any set number.
  return strformat("{:.43}-{:.8}-{}", job.name, job.uid, set);
}

std::string group_name(const Job& job, int set, int increment) {
  return strformat("{:.36}-{:.8}-{}-m{}", job.name, job.uid, set, increment);
}

std::string token_secret_name(const Job& job) {
  return strformat("{}-{:.8}-token", job.name, job.uid);
}

std::string code_part_name(const std::string& version, int part) {
  return strformat("rankwise-code-{}-{}", version, part);
}

std::string history_name(const Job& job) { return strformat("{}-{:.8}", job.name, job.uid); }

std::string set_identity(const Job& job, int set) { return strformat("{:.8}/{}", job.uid, set); }

}  // namespace rankwise::job
