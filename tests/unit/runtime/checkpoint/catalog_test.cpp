// Which checkpoint is the latest, among copies and damage.
#include "checkpoint/format/manifest.h"
#include "fixture.h"

namespace rankwise {
namespace {

using Latest = InDirectory;

TEST_F(Latest, ACopyRanksWhereItWasSaved) {
  train({100, 200, 300});
  copy("0", "20260115");
  copy("0/200", "0/20260115");
  copy("0/100", "20260116");
  EXPECT_EQ(latest(), "0/300");
  train({400, 500, 600});
  EXPECT_EQ(latest(), "1/600");
  EXPECT_THAT(folders(), testing::IsSupersetOf({"20260115/300", "0/20260115", "20260116/shards"}));

  fs::rename(root_ / "1/600", root_ / "1/9999");
  EXPECT_EQ(Checkpoints(root_).resume().value().step, 600);
}

TEST_F(Latest, ACopyFromAnotherDirectoryRanksLast) {
  Checkpoints other(temp_.path() / "other");
  for (const int step : {900, 900, 900}) save(other, step);
  train({1});
  copy(temp_.path() / "other/2", "20260115");
  EXPECT_EQ(latest(), "0/1");
}

TEST_F(Latest, ADatedCopyOfFormat1RanksByItsStep) {
  const fs::path sample = fs::path(FOLDER) / "format-1/0/10";
  copy(sample, "1/900");
  copy(sample, "20260115/300");
  EXPECT_EQ(latest(), "1/900");
  copy(sample, "20260116/1200");
  EXPECT_EQ(latest(), "20260116/1200");
  train({1300});
  EXPECT_EQ(Checkpoints(root_).resume().value().step, 1300);
}

TEST_F(Latest, DamageIsPassedOverButNeverTakenForAFreshStart) {
  train({1, 2, 3, 4, 5, 6, 7}, {.keep = std::nullopt});
  const auto expect_passed_over = [&](int step, const char* why) {
    EXPECT_EQ(latest(), "0/" + std::to_string(step - 1));
    EXPECT_EQ(Checkpoints(root_).resume().value().step, step - 1);
    EXPECT_THAT(error_of([&] { Checkpoints(root_).resume(step); }), HasSubstr(why));
  };
  fs::resize_file(root_ / "0/7/shards/model", 2);
  expect_passed_over(7, "shards/model has 2 bytes, and was saved with 7");
  zero("0/6/shards/model");
  expect_passed_over(6, "shards/model does not match its checksum");
  fs::remove(root_ / "0/5/_rankwise/manifest.json");
  expect_passed_over(5, "manifest.json is missing");
  fs::resize_file(root_ / "0/4/_rankwise/manifest.json", (256 << 20) + 1);
  expect_passed_over(4, "the limit is");
  zero("0/3/_rankwise/manifest.json");
  expect_passed_over(3, "not valid JSON");
  Config manifest =
      Config::parse(*read_text(*storage::open(root_), "0/2/_rankwise/manifest.json", 9999));
  std::ofstream(root_ / "0/2/_rankwise/manifest.json") << manifest.set("world_size", 2).dump();
  expect_passed_over(2, "does not match its checksum");

  fs::remove(root_ / "0/1/_rankwise/rank-0.json");
  EXPECT_THAT(error_of([&] { return Checkpoints(root_); }), HasSubstr("every checkpoint in"));
  std::ofstream(root_ / "0/7/_rankwise/manifest.json") << R"({"format": 3})";
  EXPECT_THAT(error_of<ConfigError>([&] { latest(); }), HasSubstr("is of format 3"));
}

TEST_F(Latest, ZeroedStateOfFormat1IsPassedOverAndAnUnfinishedSaveIsNoDamage) {
  const fs::path sample = fs::path(FOLDER) / "format-1/0/10";
  copy(sample, "0/30");
  fs::remove(root_ / "0/30/_rankwise/manifest.json");
  EXPECT_FALSE(Checkpoints::find_latest(root_));
  copy(sample, "0/10");
  copy(sample, "0/20");
  zero("0/20/_rankwise/rank-0.json");
  EXPECT_EQ(latest(), "0/10");
}

TEST_F(Latest, AManifestCannotNameAFileOutsideItsFolder) {
  train({1});
  const auto storage = storage::open(root_);
  checkpoint::Manifest manifest = checkpoint::read_manifest(*storage, "0/1").value();
  manifest.contents.links["../../../precious"] = "anything";
  write_manifest(*storage, manifest);
  EXPECT_THAT(error_of([&] { latest(); }), HasSubstr("not a path inside a checkpoint"));
}

TEST_F(Latest, ALinkToNoCheckpointIsNotTakenForAFreshStart) {
  fs::create_directories(root_ / "0");
  fs::create_directory_symlink(temp_.path() / "not-mounted", root_ / "0/400");
  EXPECT_THAT(error_of([&] { return Checkpoints(root_); }), HasSubstr("every checkpoint in"));
}

TEST_F(Latest, ARunThatCannotBeListedIsNotPassedOver) {
  train({1});
  fs::create_directory_symlink("1", root_ / "1");  // a loop, as permissions do not stop root
  EXPECT_THAT(error_of([&] { latest(); }), HasSubstr("cannot list"));
}

}  // namespace
}  // namespace rankwise
