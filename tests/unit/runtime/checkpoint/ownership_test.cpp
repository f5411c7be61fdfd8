#include <thread>

#include "checkpoint/directory/ownership.h"
#include "checkpoint/directory/volume.h"
#include "fixture.h"

namespace rankwise {
namespace {

using checkpoint::ephemeral_place;

class Owners : public InDirectory {
 protected:
  Checkpoints open_as(const char* set, const char* job = "team/llama") const {
    ::setenv("RANKWISE_SET", set, 1);
    ::setenv("RANKWISE_JOB", job, 1);
    const std::shared_ptr<void> unset(nullptr, [](void*) { ::unsetenv("RANKWISE_SET"); });
    return Checkpoints(root_, {.keep = 1, .ephemeral = true});
  }
};

TEST_F(Owners, ARunThatWasTakenOverCannotSave) {
  Checkpoints cut_off(root_, {.keep = 1});
  save(cut_off, 4);
  Checkpoints late(root_), successor(root_, {.keep = 1});
  save(successor, 5);
  EXPECT_THAT(error_of([&] { save(cut_off, 100); }), HasSubstr("taken over"));
  EXPECT_THAT(error_of([&] { save(late, 100); }), HasSubstr("taken over"));
  EXPECT_THAT(folders(), UnorderedElementsAre("0/4", "1/5"));
}

TEST_F(Owners, OneThatOnlyResumesDisturbsNobody) {
  Checkpoints trainer = open_as("uid/0");
  save(trainer, 100);
  EXPECT_EQ(open_as("uid/0").resume().value().step, 100);
  save(trainer, 100);
  EXPECT_EQ(latest(), "1/100");
}

TEST_F(Owners, AReplacedSetCanNeitherSaveNorStartAgain) {
  Checkpoints cut_off = open_as("uid/0");
  save(cut_off, 10);
  Checkpoints successor = open_as("uid/1");
  EXPECT_THAT(error_of([&] { save(cut_off, 99); }), HasSubstr("set 1 has replaced set 0"));
  EXPECT_THAT(error_of([&] { open_as("uid/0"); }), HasSubstr("set 1 has replaced set 0"));
  save(successor, 11);
  EXPECT_EQ(latest(), "1/11");
  EXPECT_THAT(error_of([&] { open_as("../0"); }), HasSubstr("RANKWISE_SET"));
}

TEST_F(Owners, ASetThatIsReplacedInsideASaveNeitherCommitsNorPrunes) {
  Checkpoints cut_off = open_as("uid/0");
  save(cut_off, 1);
  const auto write = [&](const fs::path& folder) {
    std::ofstream(folder / "model") << "weights";
    open_as("uid/1");
  };
  EXPECT_THAT(error_of([&] { cut_off.save(2, write); }), HasSubstr("set 1 has replaced set 0"));
  EXPECT_EQ(latest(), "0/1");
}

TEST_F(Owners, ANewSetOvertakesAnOldOneThatSavedFirst) {
  Checkpoints cut_off = open_as("uid/0"), successor = open_as("uid/1");
  save(cut_off, 50);
  save(successor, 1);
  EXPECT_EQ(latest(), "1/1");
  EXPECT_THROW(save(cut_off, 51), Error);
}

TEST_F(Owners, ADirectoryBelongsToANamespaceAndName) {
  Checkpoints deleted = open_as("old/3");
  save(deleted, 10);
  const auto is_refusal = testing::AllOf(HasSubstr("belongs to the TrainingJob team/llama"),
                                         HasSubstr("find_latest"), HasSubstr("start_from"));
  EXPECT_THAT(error_of<ConfigError>([&] { open_as("new/0", "other/llama"); }), is_refusal);
  EXPECT_THAT(error_of<ConfigError>([&] { return Checkpoints(root_); }), is_refusal);

  EXPECT_EQ(open_as("new/0").resume().value().step, 10);
  EXPECT_THAT(error_of([&] { save(deleted, 11); }), HasSubstr("applied again"));
  EXPECT_THAT(error_of([&] { open_as("old/4"); }), HasSubstr("applied again"));

  fs::remove_all(root_ / "_rankwise/owner");
  train({11});
  EXPECT_EQ(latest(), "1/11");
}

TEST_F(Owners, AClaimThatIsCutOrClearedCostsNoSave) {
  Checkpoints checkpoints(root_);
  save(checkpoints, 1);
  fs::remove_all(root_ / "_rankwise");
  save(checkpoints, 2);
  std::ofstream(root_ / "_rankwise/owner/1").close();
  train({3});
  EXPECT_EQ(latest(), "2/3");
}

TEST_F(Owners, OfRunsThatClaimTogetherExactlyOneHolds) {
  const auto storage = storage::open(root_);
  std::vector<std::unique_ptr<checkpoint::Ownership>> runs(16);
  for (auto& run : runs) run = std::make_unique<checkpoint::Ownership>(*storage);
  std::vector<std::future<std::string>> errors;
  errors.reserve(runs.size());
  for (auto& run : runs) {
    errors.push_back(
        std::async(std::launch::async, [&] { return error_of([&] { run->hold(0); }); }));
  }
  EXPECT_EQ(std::ranges::count_if(
                errors, [](auto& error) { return error.get() == "(nothing was thrown)"; }),
            1);
}

TEST(Volumes, OnlyThoseThatOutliveThePodWillDo) {
  const std::string mounts = R"(1 0 0:50 / / rw,relatime master:1 - overlay overlay rw
2 1 0:51 / /dev/shm rw - tmpfs tmpfs rw
3 1 8:1 /var/lib/kubelet/pods/u/volumes/kubernetes.io~empty-dir/scratch /scratch rw - ext4 /dev/sda1 rw
4 3 0:60 / /scratch/my\040data rw shared:5 - nfs4 server:/export rw
5 1 8:16 / /claim rw - ext4 /dev/sdb rw
6 1 0:30 /run/host /host rw - tmpfs tmpfs rw
)";
  EXPECT_THAT(ephemeral_place("/claimed/run", mounts, "").value(), HasSubstr("no volume"));
  EXPECT_THAT(ephemeral_place("/scratch/run", mounts, "").value(), HasSubstr("at /scratch"));
  EXPECT_TRUE(ephemeral_place("/dev/shm", mounts, ""));
  EXPECT_TRUE(ephemeral_place("/claim/run", mounts, "/dev/shm:/claim/"));
  for (const char* folder : {"/claim/run", "/scratch/my data/run", "/host"}) {
    EXPECT_EQ(ephemeral_place(folder, mounts, "/scratch"), std::nullopt) << folder;
  }
}

}  // namespace
}  // namespace rankwise
