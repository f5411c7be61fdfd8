// Strikes at every change that a save makes to the disk.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>

#include "changes.h"
#include "rankwise/checkpoints.h"
#include "rankwise/log.h"
#include "support/temp_dir.h"

namespace rankwise {
namespace {

namespace fs = std::filesystem;
using test::before_each_change;

class Faults : public ::testing::Test {
 protected:
  Faults() { set_log_level(LogLevel::off); }
  ~Faults() override { before_each_change(nullptr); }

  /// A new run resumes, saves the next step and prunes the one before.
  static void advance(const fs::path& root) {
    Checkpoints checkpoints(root, {.keep = 1});
    const std::int64_t step = checkpoints.resume().value_or(Checkpoint{}).step + 1;
    checkpoints.save(step, [&](const fs::path& folder) {
      for (const char* name : {"model", "optimizer"}) std::ofstream(folder / name) << step;
    });
  }

  /// Returns the step that survived, after checking it and that the next run tidies up.
  static std::int64_t expect_usable(const fs::path& root) {
    const Checkpoint latest = Checkpoints::find_latest(root).value();
    for (const char* name : {"model", "optimizer"}) {
      std::int64_t stored = 0;
      std::ifstream(latest.path / name) >> stored;
      EXPECT_EQ(stored, latest.step);
    }
    advance(root);
    EXPECT_EQ(std::distance(fs::directory_iterator(root), {}), 2) << root;  // and _rankwise
    EXPECT_TRUE(fs::is_empty(root / "_rankwise/pending"));
    return latest.step;
  }

  test::TempDir temp_;
};

TEST_F(Faults, AKillAtAnyMomentLeavesAUsableCheckpoint) {
  std::vector<std::int64_t> survivors;
  for (int moment = 0, status = SIGKILL; status != 0; ++moment) {
    const fs::path root = temp_.path() / std::to_string(moment);
    advance(root);
    const pid_t child = ::fork();
    if (child == 0) {
      before_each_change([&](auto&, auto&) { return moment-- == 0 && std::raise(SIGKILL) == 0; });
      advance(root);
      ::_exit(0);
    }
    ::waitpid(child, &status, 0);
    ASSERT_THAT(status, ::testing::AnyOf(0, SIGKILL));
    survivors.push_back(expect_usable(root));
  }
  EXPECT_TRUE(std::ranges::is_sorted(survivors));
  EXPECT_GT(std::ranges::count(survivors, 1), 10);
  EXPECT_GT(std::ranges::count(survivors, 2), 5);
}

TEST_F(Faults, ADiskThatFillsAtAnyMomentIsReportedAndLeavesAUsableCheckpoint) {
  int errors = 0;
  for (int moment = 0, left = -1; left < 0; ++moment) {
    const fs::path root = temp_.path() / std::to_string(moment);
    advance(root);
    left = moment;
    before_each_change([&](auto&, auto&) { return --left < 0; });
    bool saved = true;
    try {
      advance(root);
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), ::testing::HasSubstr("No space left on device"));
      saved = false;
      ++errors;
    }
    before_each_change(nullptr);
    EXPECT_GE(expect_usable(root), saved ? 2 : 1);
  }
  EXPECT_GT(errors, 10);
}

TEST_F(Faults, AllIsSyncedBeforeItCountsAndCountsBeforeAnythingIsPruned) {
  const fs::path root = fs::canonical(temp_.path());
  advance(root);
  std::vector<std::string> changes;
  before_each_change([&](const std::string& call, const fs::path& path) {
    changes.push_back(call + " " + (path / "").lexically_relative(root).string());
    return false;
  });
  advance(root);
  const auto commit = std::ranges::find(changes, "rename 1/2/_rankwise/manifest.json/");
  ASSERT_GT(changes.end() - commit, 2) << ::testing::PrintToString(changes);
  EXPECT_THAT(std::vector(changes.begin(), commit),
              ::testing::IsSupersetOf({"fsync .", "fsync 1/", "fsync 1/2/", "fsync 1/2/model/",
                                       "fsync 1/2/_rankwise/rank-0.json.rankwise-draft/",
                                       "fsync 1/2/_rankwise/manifest.json.rankwise-draft/"}));
  EXPECT_EQ(commit[1], "fsync 1/2/_rankwise/");
  const auto is_pruning = [](const std::string& change) { return change.starts_with("remove 0"); };
  const auto first_removal = std::ranges::find_if(changes, is_pruning);
  ASSERT_TRUE(first_removal > commit && first_removal != changes.end());
  EXPECT_EQ(*first_removal, "remove 0/1/_rankwise/manifest.json/");
}

}  // namespace
}  // namespace rankwise
