#include "job/training_job.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "job/reconcile.h"
#include "job/render.h"

// A manifest with its command line and its status, through parsing, one pass and rendering.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace rankwise;
  using namespace rankwise::job;
  Json manifest;
  try {
    manifest = Json::parse({reinterpret_cast<const char*>(data), size});
  } catch (const rankwise::Error&) {
    return 0;
  }
  const Job job = parse_job(manifest);
  if (to_json(parse_status(to_json(job.status))) != to_json(job.status)) std::abort();
  // Larger jobs only take longer, and counts are the operator's own, far from overflowing.
  const SetRecord set = job.status.set.value_or(SetRecord());
  if (std::max(job.spec.nodes, set.nodes) > 8 || job.spec.nodes < 1) return 0;
  if (std::max({set.number, set.setbacks, job.status.attempt, job.status.disruptions,
                job.spec.processes_per_node}) > 1'000'000 ||
      job.spec.processes_per_node < 1) {
    return 0;
  }
  try {
    reconcile(job, {}, Time(std::chrono::seconds(1'800'000'000)));
    if (job.problems.empty()) render(job, {}, [](const Json&) {});
  } catch (const rankwise::Error&) {  // for a template that the schema would have refused
    return 0;
  }
  return 0;
}
