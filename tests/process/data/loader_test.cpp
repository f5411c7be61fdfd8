#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <limits>
#include <set>
#include <thread>

#include "base/environment.h"
#include "base/fd.h"
#include "rankwise/data_loader.h"
#include "rankwise/sources.h"
#include "support/errors.h"
#include "support/temp_dir.h"

namespace rankwise {
namespace {

using namespace std::chrono_literals;
using test::error_of;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using Numbers = std::vector<std::uint64_t>;

/// Sample i is `width` copies of i, a random number and the pid. One sample can misbehave.
struct Rows {
  explicit Rows(Config config) : config(std::move(config)) {}
  std::uint64_t size() const { return config.get("size", 50); }

  Sample get(std::uint64_t index, Generator& rng) const {
    if (config.contains("at") && index == config.get<std::uint64_t>("at")) misbehave();
    Sample sample;
    const std::size_t width = config.get("ragged", false) ? index + 1 : config.get("width", 3);
    sample.set("pid", ::getpid());
    const std::span<std::uint64_t> row = sample.add<std::uint64_t>("row", {width});
    std::fill_n(row.data(), width, index);
    sample.set("noise", rng.next64());
    return sample;
  }

  void misbehave() const {
    const auto action = config.get<std::string>("action");
    const std::string marker = config.get("marker", "");
    if (action == "throw") throw std::out_of_range("no such row");
    if (action == "wait") {
      while (!std::filesystem::exists(marker)) std::this_thread::sleep_for(5ms);
    } else if (marker.empty() || !std::filesystem::exists(marker)) {
      std::ofstream(marker).close();
      std::raise(SIGKILL);
    }
  }

  Config config;
};

/// Everything in a batch but the pids.
Numbers contents(const Batch& batch) {
  Numbers numbers = batch.indices();
  for (const char* name : {"row", "noise"}) {
    std::ranges::copy(batch.get<std::uint64_t>(name), std::back_inserter(numbers));
  }
  return numbers;
}

std::vector<Numbers> run_epochs(DataLoader& loader, int epochs) {
  std::vector<Numbers> batches;
  for (int epoch = 0; epoch < epochs; ++epoch) {
    for (const Batch& batch : loader) batches.push_back(contents(batch));
  }
  return batches;
}

std::vector<Numbers> undisturbed(int epochs, int workers = 0) {
  DataLoader loader(dataset<Rows>(Config::Map{}),
                    {.batch_size = 4, .shuffle = true, .num_workers = workers, .seed = 0});
  return run_epochs(loader, epochs);
}

std::size_t count_slots() {
  std::ifstream maps("/proc/self/maps");
  std::size_t count = 0;
  for (std::string line; std::getline(maps, line);) {
    count += line.find("rankwise-batch") != std::string::npos ? 1 : 0;
  }
  return count;
}

TEST(Loader, StacksSamples) {
  DataLoader loader(dataset<Rows>({{"size", 5}, {"width", 2}}),
                    {.batch_size = 3, .num_workers = 2});
  EXPECT_EQ(loader.size(), 2);
  std::vector<Batch> batches;
  for (const Batch& batch : loader) batches.push_back(batch);
  ASSERT_EQ(batches.size(), 2);
  EXPECT_THAT(batches[0].shape("row"), ElementsAre(3, 2));
  EXPECT_THAT(contents(batches[1]), ElementsAre(3, 4, 3, 3, 4, 4, testing::_, testing::_));
  EXPECT_EQ(loader.valid(), 2);
  EXPECT_EQ(loader.epoch(), 1);
  EXPECT_THAT(error_of<DataError>([&] { batches[0].get<float>("row"); }),
              HasSubstr("holds uint64, not float32"));
  EXPECT_THAT(error_of<DataError>([&] { batches[0].array("x"); }), HasSubstr("pid, row, noise"));
}

TEST(Loader, BatchesDoNotDependOnTheWorkers) {
  const std::vector<Numbers> expected = undisturbed(3);
  for (const int workers : {1, 2, 5}) EXPECT_EQ(undisturbed(3, workers), expected) << workers;
  std::set<std::uint64_t> noise;
  for (const Numbers& batch : expected) noise.insert(batch.back());
  EXPECT_EQ(noise.size(), expected.size());
}

TEST(Loader, ResumesFromEveryBatchWhateverItHadPrefetched) {
  const std::vector<Numbers> expected = undisturbed(3);
  const LoaderOptions options{
      .batch_size = 4, .shuffle = true, .workers = WorkerPool(2), .seed = 0};
  DataLoader first(dataset<Rows>(Config::Map{}), options);
  DataLoader second(dataset<Rows>(Config::Map{}), options);
  auto rest = expected.begin();
  for (int epoch = 0; epoch < 2; ++epoch) {
    for ([[maybe_unused]] const Batch& batch : first) {
      second.load_state_dict(first.state_dict());
      const std::vector<Numbers> resumed = run_epochs(second, 3 - static_cast<int>(first.epoch()));
      ASSERT_EQ(resumed, std::vector(++rest, expected.end()));
    }
  }
}

TEST(Loader, KeepsItsWorkersAcrossEpochsBreaksAndLoaders) {
  const WorkerPool workers(2);
  const std::vector<int> pids = workers.pids();
  DataLoader train(dataset<Rows>({{"size", 99}}), {.batch_size = 2, .workers = workers});
  DataLoader validation(dataset<Rows>({{"size", 9}}), {.batch_size = 2, .workers = workers});
  std::set<int> seen;
  for (int epoch = 0; epoch < 3; ++epoch) {
    std::uint64_t next = 0;
    for (const Batch& batch : train) {
      seen.insert(batch.get<int>("pid")[0]);
      EXPECT_EQ(batch.get<std::uint64_t>("row")[0], next);
      next += 2;
      if (next == 10) break;
    }
    for (const Batch& batch : validation) seen.insert(batch.get<int>("pid")[0]);
  }
  EXPECT_THAT(seen, testing::UnorderedElementsAreArray(pids));
  EXPECT_EQ(train.worker_pids(), pids);
}

TEST(Loader, ThreadsShareAPool) {
  const WorkerPool workers(2);
  const auto expected = undisturbed(20);
  std::vector<std::jthread> threads(3);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      DataLoader loader(dataset<Rows>(Config::Map{}),
                        {.batch_size = 4, .shuffle = true, .workers = workers, .seed = 0});
      EXPECT_EQ(run_epochs(loader, 20), expected);
    });
  }
}

TEST(Loader, KeptBatchesStayValidAndNothingElseIsLeft) {
  std::vector<Batch> kept;
  std::vector<int> pids;
  {
    // Larger than a new slot, which therefore grows between two arrays.
    DataLoader loader(dataset<Rows>({{"size", 40}, {"width", 70'000}}),
                      {.batch_size = 2, .num_workers = 1, .prefetch_factor = 2});
    for (const Batch& batch : loader) kept.push_back(batch);
    pids = loader.worker_pids();
    EXPECT_LE(count_slots(), 6);
  }
  EXPECT_NE(::kill(pids[0], 0), 0);
  for (const Batch& batch : kept) {
    EXPECT_EQ(batch.get<int>("pid")[1], pids[0]);
    EXPECT_EQ(batch.get<std::uint64_t>("row").front(), batch.indices().front());
    EXPECT_EQ(batch.get<std::uint64_t>("row").back(), batch.indices().back());
  }
  kept.clear();
  EXPECT_EQ(count_slots(), 0);
}

TEST(Loader, AKilledWorkerIsReplacedAndItsBatchMadeAgain) {
  const test::TempDir folder;
  DataLoader loader(dataset<Rows>({{"at", 17}, {"action", "die"}, {"marker", folder / "died"}}),
                    {.batch_size = 4, .shuffle = true, .num_workers = 2, .seed = 0});
  const std::vector<int> before = loader.worker_pids();
  EXPECT_EQ(run_epochs(loader, 2), undisturbed(2));
  EXPECT_NE(loader.worker_pids(), before);
}

TEST(Loader, SurvivesKillsAtRandomWithTwoLoadersOnThePool) {
  const WorkerPool workers(2);
  const LoaderOptions options{.batch_size = 4, .shuffle = true, .workers = workers, .seed = 0};
  DataLoader first(dataset<Rows>(Config::Map{}), options);
  DataLoader second(dataset<Rows>(Config::Map{}), options);
  Generator rng(3);
  std::vector<Numbers> from_first, from_second;
  for (int epoch = 0; epoch < 12; ++epoch) {
    const std::uint64_t fatal_step = rng.below(first.size());
    for (const Batch& batch : first) {
      if (from_first.size() % first.size() == fatal_step) {
        ::kill(workers.pids()[rng.below(2)], SIGKILL);
      }
      from_first.push_back(contents(batch));
    }
    for (const Batch& batch : second) from_second.push_back(contents(batch));
  }
  EXPECT_EQ(from_first, undisturbed(12));
  EXPECT_EQ(from_second, from_first);
}

TEST(Loader, ABadSampleIsNamedAndTheNextBatchFollows) {
  const auto check = [](const char* action, int workers, const char* message) {
    DataLoader loader(dataset<Rows>({{"size", 9}, {"at", 4}, {"action", action}}),
                      {.batch_size = 3, .num_workers = workers});
    loader.start_epoch();
    EXPECT_THAT(loader.next()->indices(), ElementsAre(0, 1, 2));
    EXPECT_THAT(error_of<DataError>([&] { loader.next(); }), HasSubstr(message));
    EXPECT_EQ(loader.state_dict().get<int>("samples"), 3);
    EXPECT_THAT(loader.next()->indices(), ElementsAre(6, 7, 8));
    EXPECT_FALSE(loader.next());
  };
  check("throw", 0, "sample 4 failed: std::out_of_range: no such row");
  check("throw", 2, "sample 4 failed: std::out_of_range: no such row");
  check("die", 1, "3 workers in a row died making sample 4; the last was killed by SIGKILL");
}

TEST(Loader, ATimeoutLosesNoBatchAndWaitingIsCounted) {
  const test::TempDir folder;
  DataLoader loader(dataset<Rows>({{"at", 0}, {"action", "wait"}, {"marker", folder / "go"}}),
                    {.num_workers = 1, .timeout = 50ms});
  loader.start_epoch();
  EXPECT_THAT(error_of<TimeoutError>([&] { loader.next(); }), HasSubstr("timeout of 0.05 s"));
  EXPECT_GE(loader.wait_seconds(), 0.05);
  std::ofstream(folder / "go").close();
  std::optional<Batch> batch;
  while (!batch) error_of<TimeoutError>([&] { batch = loader.next(); });
  EXPECT_THAT(batch->indices(), ElementsAre(0));
}

struct Pad {
  explicit Pad(const Config& config) : fill(config.get<std::uint64_t>("fill")) {}
  void operator()(std::span<const Sample> samples, ArrayWriter& batch, Generator& rng) const {
    const std::size_t width = samples.back().shape("row")[0];
    const auto rows = batch.add<std::uint64_t>("row", {samples.size(), width});
    std::ranges::fill(rows, fill);
    for (std::size_t i = 0; i < samples.size(); ++i) {
      std::ranges::copy(samples[i].get<std::uint64_t>("row"), &rows[i * width]);
    }
    batch.set("noise", rng.next64());
  }
  std::uint64_t fill;
};

TEST(Loader, RaggedSamplesNeedACollateType) {
  const Dataset ragged = dataset<Rows>({{"size", 2}, {"ragged", true}});
  DataLoader stacking(ragged, {.batch_size = 2, .num_workers = 1});
  EXPECT_THAT(error_of<DataError>([&] { stacking.begin(); }),
              AllOf(HasSubstr("sample 1"), HasSubstr("uint64[2] here and uint64[1]")));
  const Collate pad = collate<Pad>({{"fill", 9}});
  DataLoader here(ragged, {.batch_size = 2, .collate = pad, .seed = 0});
  DataLoader there(ragged, {.batch_size = 2, .num_workers = 1, .collate = pad, .seed = 0});
  const std::vector<Numbers> batches = run_epochs(there, 2);
  EXPECT_THAT(batches[0], ElementsAre(0, 1, 0, 9, 1, 1, testing::Ne(batches[1].back())));
  EXPECT_EQ(run_epochs(here, 2), batches);
}

struct Unnamed {
  std::uint64_t size() const { return 2; }
  Sample get(std::uint64_t index, Generator& /*rng*/) const {
    Sample sample;
    sample.set("", index);
    sample.set("", index + 10);
    return sample;
  }
};

TEST(Loader, StacksUnnamedArraysByPosition) {
  DataLoader loader(dataset<Unnamed>(), {.batch_size = 2});
  const Batch batch = *loader.begin();
  EXPECT_THAT(batch.arrays().at(0).as<std::uint64_t>(), ElementsAre(0, 1));
  EXPECT_THAT(batch.arrays().at(1).as<std::uint64_t>(), ElementsAre(10, 11));
}

struct Echo {
  explicit Echo(Config config) : config(std::move(config)) {}
  std::uint64_t size() const { return 1; }
  Sample get(std::uint64_t /*index*/, Generator& /*rng*/) const {
    Sample sample;
    sample.set("limit", config.get<double>("limit"));
    sample.set("path", config.get<std::string>("path"));
    return sample;
  }
  Config config;
};

TEST(Loader, WorkersGetAConfigThatJsonWouldChange) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  DataLoader loader(dataset<Echo>({{"limit", kInfinity}, {"path", "a\xff"}}), {.num_workers = 1});
  const Batch batch = *loader.begin();
  EXPECT_THAT(batch.get<double>("limit"), ElementsAre(kInfinity));
  EXPECT_THAT(batch.get<char>("path"), ElementsAre('a', '\xff'));
}

struct Identity {
  std::uint64_t size() const { return 1'000'000'000'000; }
  void fill(const BatchRequest& request, ArrayWriter& batch) const {
    batch.set("index", request.indices);
  }
};

TEST(Loader, ABlendSaysWhatItNeedsOfASource) {
  DataLoader loader(BlendedDataset::of({dataset<Identity>()}, {1.0}));
  EXPECT_THAT(error_of<DataError>([&] { loader.begin(); }), HasSubstr("a blend needs get"));
}

TEST(Loader, TasksMayBeLargerThanTheSocketsAndDatasetsLargerThanMemory) {
  for (const auto& [batch_size, prefetch] : {std::pair{100'000, 2}, {1, 256}}) {
    DataLoader loader(
        dataset<Identity>(),
        {.batch_size = batch_size, .shuffle = true, .num_workers = 1, .prefetch_factor = prefetch});
    loader.load_state_dict(loader.state_dict().set("samples", 500'000'000'000));
    loader.start_epoch();
    for (int step = 0; step < prefetch + 1; ++step) {
      const Batch batch = *loader.next();
      ASSERT_TRUE(std::ranges::equal(batch.get<std::uint64_t>("index"), batch.indices()));
    }
  }
}

const Environment kAtStart = current_environment();

/// What a worker saw before `main`, and whether it has a descriptor.
struct Surroundings {
  explicit Surroundings(const Config& config) : fd(config.get<int>("fd")) {}
  std::uint64_t size() const { return 1; }
  Sample get(std::uint64_t /*index*/, Generator& /*rng*/) const {
    Sample sample;
    sample.set("hidden", kAtStart.at("CUDA_VISIBLE_DEVICES").empty() &&
                             kAtStart.at("ROCR_VISIBLE_DEVICES").empty() &&
                             kAtStart.at("HIP_VISIBLE_DEVICES") == "-1");
    sample.set("inherited", ::fcntl(fd, F_GETFD) >= 0);
    return sample;
  }
  int fd;
};

TEST(Loader, WorkersSeeNoGpuAndTheParentIsUntouched) {
  ::setenv("CUDA_VISIBLE_DEVICES", "0,1", 1);
  ::unsetenv("HIP_VISIBLE_DEVICES");
  const Environment before = current_environment();
  const Fd device(::fcntl(Fd(::open("/dev/null", O_RDONLY)).get(), F_DUPFD, 200));
  DataLoader loader(dataset<Surroundings>({{"fd", device.get()}}), {.num_workers = 1});
  const Batch batch = *loader.begin();
  EXPECT_TRUE(batch.get<bool>("hidden")[0]);
  EXPECT_FALSE(batch.get<bool>("inherited")[0]);
  EXPECT_EQ(current_environment(), before);
}

TEST(Loader, AForkCanNeitherUseNorEndTheWorkers) {
  std::optional<DataLoader> loader;
  loader.emplace(dataset<Rows>(Config::Map{}),
                 LoaderOptions{.batch_size = 4, .shuffle = true, .num_workers = 2, .seed = 0});
  std::vector<Numbers> batches = run_epochs(*loader, 1);
  const std::vector<int> pids = loader->worker_pids();
  const pid_t child = ::fork();
  if (child == 0) {
    const bool refused = error_of([&] { loader->begin(); }).find("fork") != std::string::npos;
    loader.reset();
    ::_exit(refused ? 0 : 1);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  std::ranges::copy(run_epochs(*loader, 1), std::back_inserter(batches));
  EXPECT_EQ(batches, undisturbed(2));
  EXPECT_EQ(loader->worker_pids(), pids);
}

TEST(Loader, RefusesBadOptionsAndArrays) {
  const auto error_with = [](const LoaderOptions& options) {
    return error_of<ConfigError>([&] { DataLoader(dataset<Identity>(), options); });
  };
  EXPECT_THAT(error_with({.batch_size = 0}), HasSubstr("batch_size must be from 1"));
  EXPECT_THAT(error_with({.num_workers = -1}), HasSubstr("num_workers"));
  EXPECT_THAT(error_with({.num_workers = 1, .workers = WorkerPool(1)}), HasSubstr("not both"));
  EXPECT_THAT(error_with({.prefetch_factor = 0}), HasSubstr("prefetch_factor"));
  EXPECT_THAT(error_with({.timeout = -1s}), HasSubstr("timeout"));
  EXPECT_THAT(error_of<ConfigError>([] { DataLoader(dataset<Identity>()).set_epoch(~0ULL); }),
              HasSubstr("epoch must be from 0"));
  Sample sample;
  sample.set("x", 1);
  EXPECT_THAT(error_of([&] { sample.set("x", 2); }), HasSubstr("twice"));
  EXPECT_THAT(error_of([&] { sample.set("y", Numbers(5), {2, 3}); }), HasSubstr("given 5"));
  EXPECT_THAT(error_of([&] { sample.add<float>("z", {~0UL, ~0UL}); }), HasSubstr("1 TiB"));
}

}  // namespace
}  // namespace rankwise
