#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <set>
#include <thread>

#include "checkpoint/directory.h"
#include "checkpoint/files.h"
#include "rankwise/checkpoints.h"
#include "rankwise/seeds.h"
#include "support/errors.h"
#include "support/temp_dir.h"

namespace rankwise {
namespace {

namespace fs = std::filesystem;
using test::error_of;
using ::testing::HasSubstr;
using ::testing::UnorderedElementsAre;

struct Counter {
  Config state_dict() const { return {{"value", value}}; }
  void load_state_dict(const Config& state) { value = state.get<double>("value"); }
  double value = 0;
};

class Saves : public ::testing::Test {
 protected:
  static Checkpoint save(Checkpoints& checkpoints, std::int64_t step) {
    return checkpoints.save(step, [](const fs::path& folder) {
      fs::create_directory(folder / "shards");
      std::ofstream(folder / "shards/model") << "weights";
    });
  }
  static void fail_to_save(Checkpoints& checkpoints, std::int64_t step) {
    const auto write = [](const fs::path& folder) {
      std::ofstream(folder / "half") << "wei";
      throw std::length_error("no room");
    };
    EXPECT_THROW(checkpoints.save(step, write), std::length_error);
  }

  std::vector<std::string> folders() const {
    std::vector<std::string> names;
    for (const auto& run : fs::directory_iterator(root_)) {
      for (const auto& step : fs::directory_iterator(run)) {
        names.push_back(step.path().lexically_relative(root_));
      }
    }
    return names;
  }
  std::string latest() const {
    return Checkpoints::find_latest(root_).value().path.lexically_relative(root_);
  }

  test::TempDir temp_;
  fs::path root_ = temp_.path() / "not/yet/there/";
};

TEST_F(Saves, ResumeRestoresGeneratorsAndWhatIsTracked) {
  EXPECT_FALSE(Checkpoints::find_latest(root_));
  set_seed(7);
  Counter counter{3};
  Checkpoints first(root_);
  first.track(counter, "counter");
  EXPECT_FALSE(first.resume());
  generator().next64();
  save(first, 10);
  const std::uint64_t next = generator().next64();

  set_seed(8);
  counter.value = 0;
  Checkpoints second(root_);
  second.track(counter, "counter");
  const Checkpoint saved = second.resume().value();
  EXPECT_EQ(std::tuple(second.run(), saved.run, saved.step), std::tuple(1, 0, 10));
  EXPECT_EQ(counter.value, 3);
  EXPECT_EQ(generator().next64(), next);

  second.track(counter, "new");
  EXPECT_THAT(error_of<ConfigError>([&] { second.resume(); }), HasSubstr("no state for \"new\""));
}

// Users hold checkpoints like this one: never change the sample to make the test pass.
TEST_F(Saves, ACheckpointOfFormat1StillResumes) {
  fs::create_directories(root_);
  fs::copy(FORMAT_1_SAMPLE, root_, fs::copy_options::recursive);
  Counter counter;
  Checkpoints checkpoints(root_);
  checkpoints.track(counter, "counter");
  EXPECT_EQ(checkpoints.resume().value().step, 10);
  EXPECT_EQ(counter.value, 3);
  EXPECT_EQ(generator().next64(), 10345075520137122190U);
}

TEST_F(Saves, TheLastWholeOnesAreKeptAcrossRuns) {
  Checkpoints first(root_, {.keep = 2});
  for (const int step : {8, 9, 10}) save(first, step);
  fail_to_save(first, 11);
  fail_to_save(first, 12);
  EXPECT_THAT(folders(), UnorderedElementsAre("0/9", "0/10", "0/12"));
  EXPECT_EQ(latest(), "0/10");

  Checkpoints second(root_, {.keep = 2});
  save(second, 11);
  EXPECT_THAT(folders(), UnorderedElementsAre("0/10", "1/11"));
  fail_to_save(second, 12);
  EXPECT_FALSE(fs::exists(save(second, 12).path / "half"));
  EXPECT_FALSE(fs::exists(root_ / "0"));
}

TEST_F(Saves, WithNoLimitOnlyUnfinishedOnesGo) {
  Checkpoints first(root_, {.keep = std::nullopt});
  for (const int step : {1, 2, 3, 4}) save(first, step);
  fail_to_save(first, 5);
  Checkpoints second(root_, {.keep = std::nullopt});
  save(second, 5);
  EXPECT_THAT(folders(), UnorderedElementsAre("0/1", "0/2", "0/3", "0/4", "1/5"));
}

TEST_F(Saves, ARunThatWasCutOffNeitherOvertakesNorPrunesItsSuccessor) {
  Checkpoints cut_off(root_, {.keep = 1});
  Checkpoints successor(root_, {.keep = 1});
  save(successor, 5);
  save(cut_off, 100);
  save(cut_off, 101);
  EXPECT_THAT(error_of([&] { save(cut_off, 101); }), HasSubstr("a later run has taken over"));
  EXPECT_THAT(folders(), UnorderedElementsAre("0/101", "1/5"));
  EXPECT_EQ(latest(), "1/5");
}

TEST_F(Saves, AStepSavedAgainOverwritesNothingAndBecomesTheLatest) {
  Checkpoints checkpoints(root_);
  save(checkpoints, 5);
  fail_to_save(checkpoints, 5);
  EXPECT_EQ(latest(), "0/5");
  save(checkpoints, 5);
  EXPECT_EQ(latest(), "1/5");
  save(checkpoints, 2);
  EXPECT_EQ(latest(), "2/2");
}

TEST_F(Saves, AReplacedSetCanNeitherSaveNorStartAgain) {
  const auto open_as = [&](const char* set) {
    ::setenv("RANKWISE_SET", set, 1);
    const std::shared_ptr<void> unset(nullptr, [](void*) { ::unsetenv("RANKWISE_SET"); });
    return Checkpoints(root_);
  };
  Checkpoints cut_off = open_as("job/0");
  save(cut_off, 10);
  Checkpoints successor = open_as("job/1");
  save(successor, 11);

  EXPECT_THAT(error_of([&] { save(cut_off, 99); }), HasSubstr("set 1 has replaced set 0"));
  EXPECT_THAT(error_of([&] { open_as("job/0"); }), HasSubstr("set 1 has replaced set 0"));
  EXPECT_EQ(latest(), "1/11");
  EXPECT_EQ(open_as("job/1").run(), 2);
  EXPECT_EQ(open_as("appliedagain/0").run(), 3);
  EXPECT_THAT(error_of([&] { open_as("../0"); }), HasSubstr("RANKWISE_SET"));
}

TEST_F(Saves, RunsThatStartTogetherGetDifferentNumbers) {
  std::vector<std::int64_t> runs(16);
  {
    std::vector<std::jthread> threads;
    threads.reserve(runs.size());
    for (std::int64_t& run : runs) {
      threads.emplace_back([&] { run = checkpoint::Directory(root_).claim_run(); });
    }
  }
  EXPECT_EQ(std::set(runs.begin(), runs.end()).size(), runs.size());
}

TEST_F(Saves, DamageIsPassedOverButNeverTakenForAFreshStart) {
  Checkpoints checkpoints(root_);
  for (const int step : {1, 2, 3}) save(checkpoints, step);
  fs::resize_file(root_ / "0/3/shards/model", 2);
  EXPECT_EQ(latest(), "0/2");
  fs::resize_file(root_ / "0/2/_rankwise/manifest.json", 20);
  EXPECT_EQ(latest(), "0/1");
  fs::resize_file(root_ / "0/2/_rankwise/manifest.json", (256 << 20) + 1);
  EXPECT_EQ(latest(), "0/1");
  fs::remove(root_ / "0/1/_rankwise/rank-0.json");
  EXPECT_THAT(error_of([&] { return Checkpoints(root_); }), HasSubstr("every checkpoint in"));
  std::ofstream(root_ / "0/3/_rankwise/manifest.json") << R"({"format": 2})";
  EXPECT_THAT(error_of<ConfigError>([&] { latest(); }), HasSubstr("is of format 2"));
}

TEST_F(Saves, ALinkToNoCheckpointIsNotTakenForAFreshStart) {
  fs::create_directories(root_ / "0");
  fs::create_directory_symlink(temp_.path() / "not-mounted", root_ / "0/400");
  EXPECT_THAT(error_of([&] { return Checkpoints(root_); }), HasSubstr("every checkpoint in"));
}

TEST_F(Saves, ARunThatCannotBeExaminedIsNotPassedOver) {
  Checkpoints checkpoints(root_);
  save(checkpoints, 1);
  fs::create_directory_symlink("1", root_ / "1");  // a loop, as permissions do not stop root
  EXPECT_THAT(error_of([&] { latest(); }), HasSubstr("cannot examine"));
}

TEST_F(Saves, AStateOverTheLimitIsRefusedUnread) {
  const fs::path state = temp_.path() / "rank-0.json";
  std::ofstream(state) << "{}";
  fs::resize_file(state, (256 << 20) + 1);
  EXPECT_THAT(error_of<ConfigError>([&] { checkpoint::read_json(state); }),
              HasSubstr("rank-0.json is over 256 MiB"));
}

TEST_F(Saves, PruningLeavesWhatIsNotItsOwn) {
  Checkpoints elsewhere(temp_.path() / "elsewhere");
  const fs::path linked = save(elsewhere, 1).path;
  fs::create_directories(root_ / "2024/12");
  std::ofstream(root_ / "2024/12/notes") << "mine";
  std::ofstream(root_ / "7") << "mine";
  fs::create_directory_symlink(linked, root_ / "2024/13");

  Checkpoints checkpoints(root_, {.keep = 1});
  EXPECT_EQ(checkpoints.resume().value().step, 13);
  save(checkpoints, 14);
  for (const fs::path& path : {root_ / "2024/12/notes", root_ / "7", linked / "shards/model"}) {
    EXPECT_TRUE(fs::exists(path)) << path;
  }
}

TEST_F(Saves, BadInputIsNamed) {
  const auto refusal = [](auto action) { return error_of<ConfigError>(action); };
  EXPECT_THAT(refusal([&] { return Checkpoints(root_, {.keep = 0}); }), HasSubstr("at least 1"));
  EXPECT_THAT(refusal([] { return Checkpoints(""); }), HasSubstr("empty"));
  EXPECT_THAT(refusal([] { return Checkpoints("s3://b/c"); }), HasSubstr("mounted directory"));
  std::ofstream(temp_.path() / "file") << "x";
  EXPECT_THAT(error_of([&] { return Checkpoints(temp_.path() / "file"); }),
              HasSubstr("file: Not a directory"));

  Checkpoints checkpoints(root_);
  EXPECT_THAT(refusal([&] { save(checkpoints, -1); }), HasSubstr("negative"));
  EXPECT_THAT(error_of([&] { checkpoints.save(1, [&](auto&) { save(checkpoints, 2); }); }),
              HasSubstr("inside another"));
  Counter counter{std::nan("")};
  checkpoints.track(counter);
  EXPECT_THAT(refusal([&] { checkpoints.track(counter); }), HasSubstr("already tracked"));
  EXPECT_THAT(refusal([&] { save(checkpoints, 1); }), HasSubstr("NaN"));
  EXPECT_FALSE(Checkpoints::find_latest(root_));
}

TEST_F(Saves, WhatJsonCannotHoldIsNamedWithItsPlace) {
  const auto refusal = [&](const Config& item) {
    const Config state{{"a", 1}, {"b", Config::List{Config(0.5), item}}};
    return error_of<ConfigError>([&] { checkpoint::write_json(temp_.path() / "state", state); });
  };
  EXPECT_THAT(refusal(std::nan("")), HasSubstr(R"(state["b"][1] is NaN)"));
  EXPECT_THAT(refusal(-HUGE_VAL), HasSubstr("[1] is infinite"));
  EXPECT_THAT(refusal("\xff"), HasSubstr("[1] is text that is not UTF-8"));
  EXPECT_THAT(refusal(Config().set("\xff", 1)), HasSubstr("has a name that is not UTF-8"));
}

}  // namespace
}  // namespace rankwise
