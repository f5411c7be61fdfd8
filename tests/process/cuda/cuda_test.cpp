#include <gmock/gmock.h>

#include <algorithm>
#include <thread>

#include "base/wait.h"
#include "cuda/driver.h"
#include "cuda/resources.h"
#include "kernels.h"
#include "rankwise/device_loader.h"
#include "support/errors.h"

namespace rankwise {
namespace {

using test::error_of;
using test::kKernels;
using testing::HasSubstr;

// "x" holds the index `width` times, and "gpus" how many GPUs its maker could see.
struct Rows {
  explicit Rows(const Config& config)
      : width(config.get<std::size_t>("width")), broken(config.get("broken", 1000U)) {}
  std::uint64_t size() const { return 50; }
  Sample get(std::uint64_t index, Generator& /*rng*/) const {
    if (index == broken) throw std::runtime_error("a broken sample");
    Sample sample;
    sample.set("gpus", static_cast<std::uint8_t>(cuda::device_count()));
    std::ranges::fill(sample.add<std::uint64_t>("x", {width}), index);
    return sample;
  }
  std::size_t width;
  std::uint64_t broken;
};

DataLoader rows(const Config& config, int workers = 0) {
  return DataLoader(dataset<Rows>(config),
                    {.batch_size = 4, .shuffle = true, .num_workers = workers, .seed = 0});
}

template <class T>
std::vector<T> download(std::span<const T> values, CudaStream stream) {
  std::vector<T> host(values.size());
  cuda::copy_async(host.data(), values.data(), values.size_bytes(), stream);
  cuda::synchronize(stream);
  return host;
}

std::vector<std::uint64_t> expected_x(const Batch& batch) {
  std::vector<std::uint64_t> x;
  for (const std::uint64_t index : batch.indices()) x.insert(x.end(), batch.shape("x")[1], index);
  return x;
}

TEST(WithoutGpu, ErrorsSayWhy) {
  if (cuda::device_count() > 0) GTEST_SKIP() << "this machine has a GPU";
  ASSERT_FALSE(cuda::why_no_device().empty());
  EXPECT_THAT(error_of<ConfigError>([] { DeviceLoader(rows({{"width", 1}})); }),
              HasSubstr("needs a GPU: " + cuda::why_no_device()));
  EXPECT_THAT(error_of<ConfigError>([] { cuda::bind_device(0); }), HasSubstr("cannot use GPU 0"));
}

class Gpu : public testing::Test {
 protected:
  void SetUp() override {
    if (kKernels == nullptr) GTEST_SKIP() << "built without the CUDA Toolkit";
    if (cuda::device_count() == 0) GTEST_SKIP() << "needs a GPU: " << cuda::why_no_device();
    cuda::bind_device(0);
    stream = owned_stream_.emplace().get();
  }

  CudaStream stream = nullptr;

 private:
  std::optional<cuda::SideStream> owned_stream_;
};

TEST_F(Gpu, AKernelDrawsTheNumbersOfTheHost) {
  constexpr int kCount = 10'000;
  cuda::Memory memory(cuda::Memory::Kind::device);
  memory.reserve(kCount * sizeof(test::Draws));
  auto* out = reinterpret_cast<test::Draws*>(memory.data());
  kKernels->draw(out, kCount);
  const auto drawn = download<test::Draws>({out, kCount}, nullptr);
  for (int i = 0; i < kCount; ++i) {
    const test::Draws host = test::draw(i);
    ASSERT_EQ(drawn[i].word, host.word);
    ASSERT_EQ(drawn[i].below, host.below);
    ASSERT_EQ(drawn[i].of_child, host.of_child);
    ASSERT_EQ(drawn[i].uniform, host.uniform);
    ASSERT_NEAR(drawn[i].normal, host.normal, 1e-14);
  }
}

TEST_F(Gpu, BatchesAndStatesAreThoseOfThePlainLoader) {
  for (const int width : {3, 100'000}) {
    DataLoader plain = rows({{"width", width}});
    DeviceLoader loader(rows({{"width", width}}, 2), {.stream = stream});
    for (const int steps : {13, 5, 12, 13}) {  // two of the epochs end with a break
      plain.start_epoch();
      loader.start_epoch();
      for (int step = 0; step < steps; ++step) {
        const Batch batch = loader.next().value();
        ASSERT_EQ(batch.indices(), plain.next()->indices());
        ASSERT_EQ(loader.state_dict().dump(), plain.state_dict().dump());
        ASSERT_EQ(loader.epoch(), plain.epoch());
        ASSERT_TRUE(cuda::is_device_memory(batch.get<std::uint64_t>("x").data()));
        ASSERT_TRUE(download(batch.get<std::uint64_t>("x"), stream) == expected_x(batch));
        ASSERT_THAT(download(batch.get<std::uint8_t>("gpus"), stream), testing::Each(0));
      }
    }
    EXPECT_FALSE(loader.next());
  }
}

TEST_F(Gpu, SetEpochAndLoadingChooseTheNextBatch) {
  DataLoader plain = rows({{"width", 1}});
  DeviceLoader loader(rows({{"width", 1}}));
  const auto first_of_epoch = [](auto& from, std::uint64_t epoch) {
    from.set_epoch(epoch);
    return std::pair(from.state_dict().dump(), from.begin()->indices());
  };
  for (const int epoch : {3, 3, 1}) {
    EXPECT_EQ(first_of_epoch(loader, epoch), first_of_epoch(plain, epoch));
  }
  const Config saved = loader.state_dict();
  const auto second = loader.next()->indices();
  loader.load_state_dict(saved);
  EXPECT_EQ(loader.begin()->indices(), second);
}

TEST_F(Gpu, MemoryIsNotReusedUnderWorkThatIsStillQueued) {
  constexpr std::size_t kWidth = 50'000;
  cuda::Memory seen(cuda::Memory::Kind::device);
  seen.reserve(50 * kWidth * 8);
  std::vector<std::uint64_t> expected;
  for (const Batch& batch : DeviceLoader(rows({{"width", kWidth}}), {.stream = stream})) {
    const auto x = batch.get<std::uint64_t>("x");
    kKernels->spin(20'000, stream);
    cuda::copy_async(seen.data() + expected.size() * 8, x.data(), x.size_bytes(), stream);
    std::ranges::copy(expected_x(batch), std::back_inserter(expected));
  }
  EXPECT_TRUE(download<std::uint64_t>({reinterpret_cast<std::uint64_t*>(seen.data()), 50 * kWidth},
                                      stream) == expected);
}

TEST_F(Gpu, TheNextBatchArrivesWhileAKernelRuns) {
  cuda::Memory pinned(cuda::Memory::Kind::pinned);
  pinned.reserve(sizeof(int));
  volatile int* gate = new (pinned.data()) int(0);
  const cuda::SideStream observer;
  DeviceLoader loader(rows({{"width", 1000}}), {.stream = stream});
  loader.start_epoch();
  loader.next();  // allocates both buffers, which could wait for the GPU

  kKernels->wait_for_gate(gate, stream);
  cuda::Event kernel_ended;
  kernel_ended.record(stream);
  loader.next();
  const Batch batch = loader.next().value();  // its copy began after the kernel did
  const auto arrived = [&] {
    return download(batch.get<std::uint64_t>("x"), observer.get()) == expected_x(batch);
  };
  const Deadline deadline = deadline_after(std::chrono::seconds(20));
  while (!arrived() && Clock::now() < deadline) std::this_thread::yield();
  EXPECT_TRUE(arrived());
  EXPECT_FALSE(kernel_ended.reached());
  *gate = 1;
  cuda::synchronize(stream);
}

TEST_F(Gpu, KeptBatchesOutliveTheLoader) {
  std::vector<Batch> kept;
  for (const Batch& batch : DeviceLoader(rows({{"width", 7}}))) kept.push_back(batch);
  ASSERT_EQ(kept.size(), 13U);
  for (const Batch& batch : kept) {
    EXPECT_EQ(download(batch.get<std::uint64_t>("x"), nullptr), expected_x(batch));
  }
}

TEST_F(Gpu, ABrokenSampleFailsInItsOwnPlace) {
  DeviceLoader loader(DataLoader(dataset<Rows>({{"width", 1}, {"broken", 2}})));
  loader.start_epoch();
  EXPECT_EQ(loader.next()->indices()[0], 0U);
  EXPECT_EQ(loader.next()->indices()[0], 1U);
  EXPECT_THAT(error_of<DataError>([&] { loader.next(); }), HasSubstr("a broken sample"));
  EXPECT_EQ(loader.next()->indices()[0], 3U);
}

}  // namespace
}  // namespace rankwise
