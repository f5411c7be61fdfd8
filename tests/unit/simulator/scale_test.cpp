// What a fault costs as a job grows. SIMULATED_MEMBERS=1000 gives the figures of
// docs/performance.md.
#include <cstdio>

#include "base/environment.h"
#include "base/strformat.h"
#include "running.h"

namespace rankwise::simulator {
namespace {

struct Cost {
  std::chrono::seconds time;
  Simulation::Effort effort;
};

using Fault = void (*)(Checked&);

Cost cost_of(const char* name, Fault fault, int members) {
  Checked job(strformat(R"({{"nodes": {}, "spares": 1}})", members));
  job.machines = members + 10;
  job.world.quota = job.machines;
  // Or the time would be that of the unluckiest message.
  job.dice.has_mishaps = false;
  job.await([&] { return job.status().spares_ready == 1 && job.trains(); });
  job.effort = {};
  fault(job);
  const Cost cost{job.await([&] { return job.status().attempt == 1 && job.trains(); }), job.effort};
  EXPECT_EQ(job.status().set->number, 0);
  std::puts(
      strformat("| {} | {} | {} s | {} | {} | {} | {:.2f} ms |", name, members, cost.time.count(),
                cost.effort.messages, cost.effort.questions, cost.effort.passes,
                1000 * cost.effort.in_passes.count() / static_cast<double>(cost.effort.passes))
          .c_str());
  return cost;
}

TEST(Scale, RecoveryTakesNoLongerAndItsWorkGrowsNoFasterThanTheJob) {
  const int members = std::stoi(get_variable("SIMULATED_MEMBERS").value_or("64"));
  const std::vector<std::pair<const char*, Fault>> faults{
      {"A rank fails",
       [](Checked& job) {
         job.promises.note_failure(0, 0);
         job.agent_at(1).ranks->fail(job.now, false);
       }},
      {"A machine dies", [](Checked& job) { job.agent_at(1).down_since = job.now; }},
      {"The coordinator's dies", [](Checked& job) { job.agent_at(0).down_since = job.now; }}};
  std::puts(
      "| Fault | Members | Until status shows the next attempt | Messages | Questions | Passes | A "
      "pass |");
  for (const auto& [name, fault] : faults) {
    const Cost small = cost_of(name, fault, members / 8), large = cost_of(name, fault, members);
    constexpr std::size_t kLinearWithRoom = 12;
    EXPECT_LE(large.time, small.time + 2s) << name;
    EXPECT_LE(large.effort.messages, kLinearWithRoom * small.effort.messages) << name;
    EXPECT_LE(large.effort.questions, kLinearWithRoom * small.effort.questions) << name;
    EXPECT_LE(large.effort.passes, 2 * small.effort.passes) << name;
  }
}

}  // namespace
}  // namespace rankwise::simulator
