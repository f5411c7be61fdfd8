#include <cmath>

#include "fixture.h"
#include "rankwise/process_state.h"

namespace rankwise {
namespace {

using Pruning = InDirectory;

TEST_F(Pruning, TheLastAncestorsAreKeptAcrossRunsAndFailedSavesGo) {
  Checkpoints first(root_, {.keep = 2});
  for (const int step : {8, 9, 10}) save(first, step);
  fail_to_save(first, 11);
  fail_to_save(first, 12);
  EXPECT_THAT(folders(), UnorderedElementsAre("0/9", "0/10", "0/12"));
  EXPECT_EQ(latest(), "0/10");

  Checkpoints second(root_, {.keep = 2});
  second.resume();
  save(second, 11);
  EXPECT_THAT(folders(), UnorderedElementsAre("0/10", "1/11"));
  fail_to_save(second, 12);
  EXPECT_FALSE(fs::exists(save(second, 12).path / "half"));
  EXPECT_FALSE(fs::exists(root_ / "0"));
}

TEST_F(Pruning, ARunThatDidNotResumeLeavesTheOthersAlone) {
  train({1000, 2000});
  Checkpoints fresh(root_, {.keep = 1});
  for (const int step : {1, 2, 3000}) save(fresh, step);
  train({3001}, {.keep = 1});
  EXPECT_THAT(folders(), UnorderedElementsAre("0/1000", "0/2000", "2/3001"));
}

TEST_F(Pruning, GoingBackLeavesThatStepAndWhatCameAfterIt) {
  train({10, 20, 30});
  Checkpoints checkpoints(root_, {.keep = 1});
  EXPECT_EQ(checkpoints.resume(20).value().step, 20);
  for (const int step : {21, 22}) save(checkpoints, step);
  EXPECT_THAT(folders(), UnorderedElementsAre("0/20", "0/30", "1/22"));
  EXPECT_EQ(latest(), "1/22");
}

TEST_F(Pruning, PinnedSavesAndThoseWithNoLimitStayForGood) {
  train({1, 2}, {.keep = std::nullopt});
  {
    Checkpoints checkpoints(root_, {.keep = 1});
    checkpoints.resume();
    save(checkpoints, 3);
    save(checkpoints, 4, {.pin = true});
  }
  train({5, 6}, {.keep = 1});
  EXPECT_THAT(folders(), UnorderedElementsAre("0/1", "0/2", "1/4", "2/6"));
}

TEST_F(Pruning, TheFirstSaveOfTheHighestStepStaysUntilItIsPassed) {
  Checkpoints checkpoints(root_, {.keep = 1});
  for (const int step : {50, 50, 1, 2}) save(checkpoints, step);
  EXPECT_THAT(folders(), UnorderedElementsAre("0/50", "2/2"));
  save(checkpoints, 51);
  EXPECT_THAT(folders(), UnorderedElementsAre("2/51"));
}

class PruningWithLosses : public InDirectory {
 protected:
  ~PruningWithLosses() override {
    ProcessState().report(1000, {}, {{"train/loss", 1}, {"best_loss", 1}});
  }

  void train_until(int last_step, int first_nan) const {
    Checkpoints checkpoints(root_, {.keep = 2});
    for (auto step = checkpoints.resume().value_or(Checkpoint{}).step + 1; step <= last_step;
         ++step) {
      ProcessState().report(step, {},
                            {{"train/loss", step < first_nan ? 1 : NAN}, {"best_loss", INFINITY}});
      if (step % 10 == 0) save(checkpoints, step);
    }
  }
};

TEST_F(PruningWithLosses, TheLastSaveBeforeANanStaysThroughRestarts) {
  train_until(60, 45);
  train_until(90, 45);
  EXPECT_THAT(folders(), UnorderedElementsAre("0/40", "1/80", "1/90"));
}

TEST_F(PruningWithLosses, ANanRightAfterASaveAlsoKeepsTheOneBefore) {
  train_until(80, 41);
  EXPECT_THAT(folders(), UnorderedElementsAre("0/30", "0/40", "0/70", "0/80"));
}

TEST_F(PruningWithLosses, SavesBetweenRareReportsDoNotPruneTheLastSoundOne) {
  Checkpoints checkpoints(root_, {.keep = 1});
  for (int step = 1; step <= 200; ++step) {
    if (step % 45 == 0) ProcessState().report(step, {}, {{"train/loss", step < 47 ? 1 : NAN}});
    if (step % 10 == 0) save(checkpoints, step);
  }
  EXPECT_THAT(folders(), testing::IsSupersetOf({"0/40", "0/200"}));
  EXPECT_THAT(folders(), testing::Not(testing::Contains("0/50")));
}

TEST_F(Pruning, ACheckpointWhoseTensorsWereNotRestoredStays) {
  std::vector<float> model{1};
  {
    Checkpoints checkpoints(root_);
    checkpoints.track(model, "model");
    save(checkpoints, 1);
  }
  train({2, 3}, {.keep = 1});
  EXPECT_THAT(folders(), UnorderedElementsAre("0/1", "1/3"));
}

TEST_F(Pruning, ADamagedAncestorStays) {
  Checkpoints checkpoints(root_, {.keep = 2});
  const auto write = [](const fs::path& folder) {
    std::ofstream(folder / "model") << std::string(100'000, 'w');
  };
  for (const int step : {1, 2}) checkpoints.save(step, write);
  const auto later = fs::last_write_time(root_ / "0/1/model") + std::chrono::seconds(1);
  zero("0/1/model");
  for (const char* file : {"0/1/model", "0/2/model"}) fs::last_write_time(root_ / file, later);
  for (const int step : {3, 4}) checkpoints.save(step, write);
  EXPECT_THAT(folders(), UnorderedElementsAre("0/1", "0/3", "0/4"));
}

TEST_F(Pruning, OnlyWhatTheManifestListsGoes) {
  const fs::path outside = temp_.path() / "outside";
  fs::create_directories(outside / "inner");
  fs::create_directories(root_ / "2026");
  fs::create_directories(root_ / "2024/12");
  std::ofstream(root_ / "1") << "mine";
  Checkpoints checkpoints(root_, {.keep = 1});
  checkpoints.save(1, [&](const fs::path& folder) {
    fs::create_directories(folder / "empty/inner");
    fs::create_directory_symlink(outside, folder / "link");
  });
  save(checkpoints, 2);
  std::ofstream(root_ / "0/2/shards/scores") << "mine";
  save(checkpoints, 3);
  save(checkpoints, 3);
  EXPECT_THAT(folders(), UnorderedElementsAre("0/2", "0/3", "2/3", "2024/12"));
  EXPECT_FALSE(fs::exists(root_ / "0/2/shards/model"));
  for (const fs::path& path : {root_ / "2026", root_ / "0/2/shards/scores", outside / "inner"}) {
    EXPECT_TRUE(fs::exists(path)) << path;
  }
}

TEST_F(Pruning, ALinkedOrCopiedStartingPointStays) {
  Checkpoints elsewhere(temp_.path() / "elsewhere");
  save(elsewhere, 13);
  const fs::path start = save(elsewhere, 13).path;
  fs::create_directories(root_ / "0");
  fs::create_directory_symlink(start, root_ / "0/13");
  train({14, 15}, {.keep = 1});
  EXPECT_TRUE(fs::exists(start / "shards/model"));
  EXPECT_EQ(latest(), "1/15");

  fs::remove_all(root_);
  copy(start, "1/13");
  train({14, 15}, {.keep = 1});
  EXPECT_THAT(folders(), UnorderedElementsAre("1/13", "2/15"));
}

}  // namespace
}  // namespace rankwise
