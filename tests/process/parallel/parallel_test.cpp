// What both languages share (options, nodes, signals) is tested in tests/python/parallel.
#include "rankwise/parallel.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <cmath>
#include <fstream>
#include <future>

#include "base/environment.h"
#include "rankwise/process_state.h"
#include "support/errors.h"
#include "support/temp_dir.h"

namespace rankwise {
namespace {

using namespace std::chrono_literals;
using test::error_of;
using testing::AllOf;
using testing::HasSubstr;

std::string contents(const std::string& path) {
  std::string line;
  std::getline(std::ifstream(path) >> std::ws, line);
  return line;
}

void gather_into_file(int local_rank, const Config& config) {
  const ProcessState state;
  if (state.attempt() < config.get("failures", 0)) throw Error("not yet");
  if (!std::isnan(config.get<double>("loss"))) throw Error("the config changed on its way");
  const Config ranks = state.all_gather(local_rank);
  if (!state.is_main_process()) return;
  std::ofstream(config.get<std::string>("path"))
      << ranks.dump() << state.backend() << get_variable("GREETING").value_or("");
}

void fail_on_rank_one(int local_rank, const Config& /*config*/) {
  if (local_rank == 1) throw std::out_of_range("the model diverged");
  ProcessState().wait_for_everyone();
}

TEST(Parallel, WithoutABackendRunsInThisProcess) {
  static int calls = 0;
  Parallel()
      .run<[](int local_rank, const Config& config) { calls += config.as<int>() + local_rank; }>(5);
  EXPECT_EQ(calls, 5);
  EXPECT_EQ(error_of<std::out_of_range>([] {
              Parallel().run<[](int, const Config&) { throw std::out_of_range("as it was"); }>();
            }),
            "as it was");
}

TEST(Parallel, TwoLaunchesAtOnceKeepApart) {
  const test::TempDir folder;
  const auto launch = [&](int ranks, const std::string& name) {
    Parallel({.backend = "gloo", .nproc_per_node = ranks, .env = {{"GREETING", name}}})
        .run<gather_into_file>({{"path", folder / name}, {"loss", NAN}});
    return contents(folder / name);
  };
  auto other = std::async(std::launch::async, launch, 2, "-a");
  EXPECT_EQ(launch(3, "-b"), "[0,1,2]gloo-b");
  EXPECT_EQ(other.get(), "[0,1]gloo-a");
  EXPECT_FALSE(get_variable("GREETING"));
}

TEST(Parallel, RestartsUpToTheLimit) {
  const test::TempDir folder;
  Config config{{"path", folder / "out"}, {"loss", NAN}, {"failures", 1}};
  Parallel parallel({.backend = "gloo", .nproc_per_node = 2, .max_restarts = 1});
  parallel.run<gather_into_file>(config);
  EXPECT_EQ(contents(folder / "out"), "[0,1]gloo");
  config.set("failures", 2);
  EXPECT_THAT(error_of<PeerError>([&] { parallel.run<gather_into_file>(config); }),
              HasSubstr("not yet"));
}

TEST(Parallel, TheFailingRanksErrorReachesTheCaller) {
  Parallel parallel({.backend = "gloo", .nproc_per_node = 3});
  EXPECT_THAT(error_of<PeerError>([&] { parallel.run<fail_on_rank_one>(); }),
              AllOf(HasSubstr("rank 1"), testing::EndsWith("\nthe model diverged")));
}

void hang(int /*local_rank*/, const Config& /*config*/) { ::pause(); }

TEST(Parallel, TimesOut) {
  Parallel parallel({.backend = "gloo", .nproc_per_node = 2, .timeout = 200ms});
  EXPECT_THROW(parallel.run<hang>(), TimeoutError);
}

}  // namespace
}  // namespace rankwise
