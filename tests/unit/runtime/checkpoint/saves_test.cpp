// What a save stores, and when it does not count.
#include <array>
#include <cmath>

#include "fixture.h"
#include "rankwise/seeds.h"
#include "state/queued_work.h"

namespace rankwise {
namespace {

using Saves = InDirectory;

TEST_F(Saves, ResumeRestoresGeneratorsAndWhatIsTracked) {
  EXPECT_FALSE(Checkpoints::find_latest(root_));
  set_seed(7);
  const Config odd{{"best", -HUGE_VAL}, {"$float", "\xff"}, {"\xfe", Config::List{3.0, 3}}};
  Holder holder{odd};
  Checkpoints first(root_);
  first.track(holder, "holder");
  EXPECT_FALSE(first.resume());
  generator().next64();
  save(first, 10);
  const std::uint64_t next = generator().next64();

  set_seed(8);
  holder.state = 0;
  Checkpoints second(root_);
  second.track(holder, "holder");
  const Checkpoint saved = second.resume().value();
  EXPECT_EQ(std::tuple(second.run(), saved.run, saved.step), std::tuple(1, 0, 10));
  EXPECT_EQ(holder.state, odd);
  EXPECT_EQ(generator().next64(), next);

  second.track(holder, "new");
  EXPECT_THAT(error_of<ConfigError>([&] { second.resume(); }), HasSubstr("no state for \"new\""));
}

TEST_F(Saves, BuffersComeBackAndAMismatchIsNamed) {
  std::vector<float> weights{1, 2};
  std::array<std::uint16_t, 2> halves{3, 4};
  Checkpoints checkpoints(root_);
  checkpoints.track(weights, "layer/1", true);
  checkpoints.track(Buffer(halves.data(), 2, DType::bfloat16), "layer_1");
  weights.assign(100'000, 0.5F);  // it has moved since it was tracked
  checkpoints.save(1);
  weights.clear();
  halves = {};
  checkpoints.resume();
  EXPECT_EQ(weights, std::vector(100'000, 0.5F));
  EXPECT_EQ(halves[1], 4);

  Checkpoints other(root_);
  other.track(halves, "layer_1");
  EXPECT_THAT(error_of<ConfigError>([&] { other.resume(); }),
              HasSubstr("saved as BF16[2], and is now U16[2]"));
}

// Users hold checkpoints like this one: never change the sample to make the test pass.
TEST_F(Saves, ACheckpointOfFormat1StillResumesAndIsNeverPruned) {
  copy(fs::path(FOLDER) / "format-1/0", "0");
  Holder counter;
  Checkpoints checkpoints(root_, {.keep = 1});
  checkpoints.track(counter, "counter");
  EXPECT_EQ(checkpoints.resume().value().step, 10);
  EXPECT_EQ(counter.state.get<double>("value"), 3);
  EXPECT_EQ(generator().next64(), 10345075520137122190U);
  for (const int step : {11, 12}) save(checkpoints, step);
  EXPECT_THAT(folders(), UnorderedElementsAre("0/10", "1/12"));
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

TEST_F(Saves, AFileThatIsStillOpenForWritingFailsTheSave) {
  Checkpoints checkpoints(root_);
  std::fstream file;
  const auto leave_open = [&](std::ios::openmode mode) {
    checkpoints.save(1, [&](const fs::path& folder) {
      std::ofstream(folder / "model") << "weights";
      file = std::fstream(folder / "model", mode);
    });
  };
  EXPECT_THAT(error_of([&] { leave_open(std::ios::app); }), HasSubstr("1/model open for writing"));
  EXPECT_FALSE(Checkpoints::find_latest(root_));
  leave_open(std::ios::in);
  EXPECT_EQ(latest(), "0/1");
}

TEST_F(Saves, NothingWrittenWhereTheParentHadFilesFailsTheSave) {
  train({1});
  Checkpoints checkpoints(root_);
  checkpoints.resume();
  EXPECT_THAT(error_of([&] { checkpoints.save(2); }), HasSubstr("step 1 had files"));
  const auto touch = [](const fs::path& folder) { std::ofstream{folder / "model"}; };
  EXPECT_THAT(error_of([&] { checkpoints.save(2, touch); }), HasSubstr("step 1 had files"));
  EXPECT_EQ(latest(), "0/1");

  std::vector<int> model{1};
  checkpoints.track(model, "model");
  checkpoints.save(2);
  EXPECT_EQ(latest(), "1/2");
}

TEST_F(Saves, AFirstSaveBelowTheResumedStepFails) {
  train({3000});
  EXPECT_THAT(error_of([&] { train({0}); }), HasSubstr("resumed from step 3000"));
  EXPECT_THAT(folders(), UnorderedElementsAre("0/3000"));
}

TEST_F(Saves, ARunThatFailsBeforeItGetsAnywhereCannotSave) {
  train({3000});
  Checkpoints checkpoints(root_);
  try {
    throw std::runtime_error("a layer was renamed");
  } catch (const std::runtime_error&) {
    EXPECT_THAT(error_of([&] { save(checkpoints, 0); }), HasSubstr("while an exception"));
    checkpoints.resume();
    EXPECT_THAT(error_of([&] { save(checkpoints, 3000); }), HasSubstr("while an exception"));
    save(checkpoints, 3001);
  }
  EXPECT_THAT(folders(), UnorderedElementsAre("0/3000", "1/3001"));
}

TEST_F(Saves, QueuedWorkThatFailedFailsTheSave) {
  Checkpoints checkpoints(root_);
  const QueuedWork collective([] { throw TimeoutError("all_reduce timed out"); });
  EXPECT_THROW(save(checkpoints, 1), TimeoutError);
  EXPECT_FALSE(Checkpoints::find_latest(root_));
}

TEST_F(Saves, OneThatWaitsCountsAndPrunesOnlyAfterItsFuture) {
  Holder position{1};
  Checkpoints checkpoints(root_, {.keep = 1});
  checkpoints.track(position, "position");
  save(checkpoints, 1);
  std::promise<void> written, failed;
  fs::path folder;
  position.state = 2;
  checkpoints.save(2, [&](const fs::path& given) {
    folder = given;
    checkpoints.commit_after(written.get_future());
  });
  position.state = 3;
  EXPECT_EQ(latest(), "0/1");
  std::ofstream(folder / "model") << "late";
  written.set_value();
  checkpoints.flush();
  EXPECT_THAT(folders(), UnorderedElementsAre("0/2"));
  checkpoints.resume();
  EXPECT_EQ(position.state, 2);

  checkpoints.save(3, [&](const fs::path&) { checkpoints.commit_after(failed.get_future()); });
  failed.set_exception(std::make_exception_ptr(std::length_error("no room")));
  EXPECT_THROW(save(checkpoints, 4), std::length_error);
  EXPECT_EQ(latest(), "0/2");
  save(checkpoints, 4);
  EXPECT_THAT(folders(), UnorderedElementsAre("0/4"));
}

TEST_F(Saves, AJobBeginsAtStartFromOnlyWhileItHasNoCheckpoint) {
  const fs::path base = temp_.path() / "base";
  {
    Checkpoints pretraining(base);
    for (const int step : {100, 200}) save(pretraining, step);
  }
  const auto resumed_step = [&](const fs::path& start) {
    return Checkpoints(root_, {.start_from = start}).resume().value().step;
  };
  EXPECT_EQ(resumed_step(base), 200);
  EXPECT_EQ(resumed_step(base / "0"), 200);
  EXPECT_EQ(resumed_step(base / "0/100"), 100);
  EXPECT_EQ(resumed_step(fs::path(FOLDER) / "format-1/0/10"), 10);
  EXPECT_THAT(error_of<ConfigError>([&] { resumed_step(base / "typo"); }),
              HasSubstr("no checkpoint in"));
  train({1, 2}, {.keep = 1, .start_from = base});
  EXPECT_EQ(resumed_step(base), 2);
  EXPECT_EQ(Checkpoints::find_latest(base / "0/100").value().step, 100);
  EXPECT_EQ(Checkpoints::find_latest(base).value().step, 200);
}

TEST_F(Saves, BadInputIsNamed) {
  const auto refusal = [](auto action) { return error_of<ConfigError>(action); };
  EXPECT_THAT(refusal([&] { return Checkpoints(root_, {.keep = 0}); }), HasSubstr("at least 1"));
  EXPECT_THAT(refusal([] { return Checkpoints("s3://b/c"); }), HasSubstr("rankwise::s3"));
  std::ofstream(temp_.path() / "file") << "x";
  EXPECT_THAT(error_of([&] { return Checkpoints(temp_.path() / "file"); }),
              HasSubstr("file: Not a directory"));

  Checkpoints checkpoints(root_);
  EXPECT_THAT(refusal([&] { save(checkpoints, -1); }), HasSubstr("negative"));
  EXPECT_THAT(refusal([&] { checkpoints.resume(7); }), HasSubstr("no checkpoint of step 7"));
  EXPECT_THAT(error_of([&] { checkpoints.save(1, [&](auto&) { save(checkpoints, 2); }); }),
              HasSubstr("inside another"));
  EXPECT_THAT(error_of([&] { checkpoints.commit_after(std::promise<void>().get_future()); }),
              HasSubstr("inside a save"));
  EXPECT_THAT(refusal([&] {
                checkpoints.save(1, [](const fs::path& folder) { std::ofstream{folder / "\xff"}; });
              }),
              HasSubstr("UTF-8"));
  Holder holder, deep;
  checkpoints.track(holder);
  EXPECT_THAT(refusal([&] { checkpoints.track(holder); }), HasSubstr("already tracked"));
  for (int depth = 0; depth < 65; ++depth) deep.state = Config::List{deep.state};
  EXPECT_THAT(refusal([&] { checkpoints.track(deep, "deep"); }), HasSubstr("deeper than 64"));
  EXPECT_FALSE(Checkpoints::find_latest(root_));

  const fs::path one = save(checkpoints, 1).path;
  EXPECT_THAT(refusal([&] { return Checkpoints(one); }), HasSubstr("start_from"));
}

}  // namespace
}  // namespace rankwise
