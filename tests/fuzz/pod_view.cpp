#include "job/pod_view.h"

#include <cstdint>

#include "job/reconcile.h"

// A pod, with the termination message that it wrote itself, judged as the only pod of a job.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace rankwise;
  using namespace rankwise::job;
  Json pod;
  try {
    pod = Json::parse({reinterpret_cast<const char*>(data), size});
  } catch (const rankwise::Error&) {
    return 0;
  }
  const Job job{.name = "a", .status = {.set = SetRecord{.nodes = 1, .restart_limit = 3}}};
  const Observed observed{.pods = {std::make_shared<PodView>(parse_pod(pod))}};
  to_json(reconcile(job, observed, Time(std::chrono::seconds(1'800'000'000))).status).dump();
  return 0;
}
