#include <gmock/gmock.h>
#include <sys/stat.h>

#include <fstream>
#include <random>
#include <set>

#include "base/descriptors.h"
#include "checkpoint/format/checksum.h"
#include "checkpoint/snapshot/pacer.h"
#include "checkpoint/snapshot/session.h"
#include "checkpoint/vault/survey.h"
#include "protocol/report.h"
#include "support/temp_dir.h"

namespace rankwise::checkpoint {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

TEST(Checksum, OfACopyIsThatOfItsBytesAtAnySizeAndAlignment) {
  std::string from(40'000, '\0');
  std::ranges::generate(
      from, [random = std::minstd_rand(1)]() mutable { return static_cast<char>(random()); });
  for (const std::size_t size : {0, 1, 17, 8192, 39'999}) {
    for (const std::size_t shift : {0, 1}) {
      std::string to(size + shift, '\0');
      const std::string_view part(from.data() + 1, size);
      EXPECT_EQ(copy_with_checksum(reinterpret_cast<std::byte*>(to.data() + shift),
                                   storage::bytes_of(part)),
                checksum_of(part));
      EXPECT_EQ(to.substr(shift), part);
    }
  }
}

TEST(Pacer, KeepsTheCostUnderThreePercentWhateverItIs) {
  std::minstd_rand random(1);
  for (const auto step : {1ms, 300ms, 20'000ms}) {
    Pacer pacer;
    Clock::time_point now(1h);
    Clock::duration spent{};
    int taken = 0;
    for (; taken < 200; now += step) {
      if (!pacer.is_due(now)) continue;
      const std::chrono::milliseconds cost(10 + random() % 900);
      pacer.begin(now);
      pacer.add_cost(cost);
      spent += cost;
      now += cost;
      ++taken;
    }
    const double share = Pacer::Seconds(spent) / (now - Clock::time_point(1h));
    EXPECT_LT(share, 0.03);
    EXPECT_GT(share, 0.01);
  }
}

TEST(Peers, EachNodeHoldsOneCopyFromAnotherMachineWhereThatCanBe) {
  std::minstd_rand random(1);
  for (int round = 0; round < 500; ++round) {
    std::vector<std::string> machines(2 + random() % 9);
    for (std::string& machine : machines) machine = std::to_string(random() % 4);
    const std::vector<int> peers = choose_peers(machines);
    const bool can_be = std::ranges::all_of(machines, [&](const std::string& one) {
      return 2 * std::ranges::count(machines, one) <= std::ssize(machines);
    });
    EXPECT_EQ(std::set(peers.begin(), peers.end()).size(), machines.size());
    for (int node = 0; node < std::ssize(peers); ++node) {
      EXPECT_NE(peers[node], node);
      EXPECT_TRUE(!can_be || machines[peers[node]] != machines[node]);
    }
  }
}

TEST(Survey, TheNewestOfWhichEveryPartCanBeHadIsChosen) {
  const auto holding = [](std::int64_t serial, std::vector<vault::Span> parts) {
    return vault::Holding{{.id = {1, serial}, .world_size = 4}, std::move(parts)};
  };
  vault::Inventories inventories{
      vault::Inventory{{holding(1, {{0, 2}, {2, 2}}), holding(2, {{0, 2}})}},
      vault::Inventory{{holding(1, {{0, 2}, {2, 2}}), holding(2, {{2, 2}})}}};
  EXPECT_EQ(newest_whole(inventories)->header.id.serial, 2);
  const auto is_first = [](const vault::Header& header) { return header.id.serial == 1; };
  EXPECT_THAT(newest_whole(inventories, is_first)->part_of(3).vaults, ElementsAre(1, 0));
  inventories[1].reset();
  EXPECT_EQ(newest_whole(inventories)->header.id.serial, 1);
  inventories[0]->snapshots[0].parts.pop_back();
  EXPECT_FALSE(newest_whole(inventories));
}

TEST(SnapshotMemory, GrowsToEveryPageOfItsSizeAndKeepsWhatAnOlderMappingWrote) {
  constexpr std::size_t kHugePage = std::size_t{2} << 20;
  const Fd file = memory_file("test", "");
  for (const std::size_t size : {std::size_t{5}, kHugePage - 1, kHugePage, 3 * kHugePage + 5}) {
    const vault::Mapping older(file);
    std::ranges::fill(older.bytes(), std::byte{7});
    vault::grow(file, size);
    struct stat status{};
    ASSERT_EQ(::fstat(file.get(), &status), 0);
    EXPECT_GE(status.st_blocks * 512, size);

    const vault::Mapping grown(file);
    ASSERT_EQ(grown.bytes().size(), size);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(grown.bytes().data()) % kHugePage, 0);
    EXPECT_EQ(std::ranges::count(grown.bytes(), std::byte{7}), older.bytes().size());
    std::ranges::fill(grown.bytes(), std::byte{9});
    EXPECT_EQ(std::ranges::count(older.bytes(), std::byte{9}), older.bytes().size());
  }
}

TEST(MemoryRoom, IsThatOfTheTightestGroupWithoutItsPageCache) {
  const test::TempDir root;
  const auto write = [&](const std::string& name, const char* text) {
    std::filesystem::create_directories((root.path() / name).parent_path());
    std::ofstream(root.path() / name) << text;
  };
  write("proc/meminfo", "MemTotal: 8 kB\nMemAvailable: 4 kB\n");
  write("proc/self/cgroup", "0::/pod/container\n");
  write("sys/fs/cgroup/pod/container/memory.max", "max\n");
  EXPECT_EQ(vault::memory_room(root.path()).free, 4096);
  write("sys/fs/cgroup/pod/memory.max", "1000\n");
  write("sys/fs/cgroup/pod/memory.current", "900\n");
  write("sys/fs/cgroup/pod/memory.stat", "shmem 300\ninactive_file 200\nactive_file 50\n");
  const vault::Room room = vault::memory_room(root.path());
  EXPECT_EQ(std::pair(room.free, room.limit), std::pair(350UL, 1000UL));
}

TEST(Work, CountsTheStepsBelowTheHighestAsRepeated) {
  const protocol::Work work =
      protocol::Work().plus(0, 20, 21, 1).plus(15, 17, 2, 0).plus(15, 40, 25, 0);
  EXPECT_EQ(work, (protocol::Work{40, 40, 7, 1}));
}

}  // namespace
}  // namespace rankwise::checkpoint
