// device_loader_bench FLOATS_PER_SAMPLE KERNEL_MICROSECONDS: prints the median seconds of a step
// with no copy, with a plain copy, and with DeviceLoader.
#include <algorithm>
#include <iostream>

#include "base/wait.h"
#include "cuda/driver.h"
#include "cuda/resources.h"
#include "kernels.h"
#include "rankwise/device_loader.h"
#include "rankwise/init.h"

namespace rankwise {
namespace {

struct Filled {
  explicit Filled(const Config& config) : floats(config.as<std::size_t>()) {}
  std::uint64_t size() const { return 64 * 120; }
  void fill(const BatchRequest& request, ArrayWriter& batch) const {
    std::ranges::fill(batch.add<float>("x", {request.indices.size(), floats}), 1.0F);
  }
  std::size_t floats;
};

double median_step(auto loader, int microseconds, auto use) {
  std::vector<double> steps;
  auto last = Clock::now();
  for (const Batch& batch : loader) {
    use(batch.array("x").bytes);
    test::kKernels->spin(microseconds, nullptr);
    cuda::synchronize(nullptr);
    const auto before = std::exchange(last, Clock::now());
    steps.push_back(std::chrono::duration<double>(last - before).count());
  }
  std::ranges::sort(steps);
  return steps[steps.size() / 2];
}

void compare(std::size_t floats, int microseconds) {
  cuda::bind_device(0);
  const WorkerPool workers(4);
  const auto open = [&] {
    return DataLoader(dataset<Filled>(floats), {.batch_size = 64, .workers = workers});
  };
  cuda::Memory target(cuda::Memory::Kind::device);
  const auto ignore = [](std::span<const std::byte> /*bytes*/) {};
  const auto copy = [&](std::span<const std::byte> bytes) {
    target.reserve(bytes.size());
    cuda::copy_async(target.data(), bytes.data(), bytes.size(), nullptr);
  };
  std::cout << median_step(open(), microseconds, ignore) << ' '
            << median_step(open(), microseconds, copy) << ' '
            << median_step(DeviceLoader(open(), {.device = 0}), microseconds, ignore) << '\n';
}

}  // namespace
}  // namespace rankwise

int main(int argc, char** argv) {
  rankwise::init(argc, argv);
  if (argc != 3 || rankwise::test::kKernels == nullptr) {
    std::cerr << "this needs two arguments, and a build with the CUDA Toolkit\n";
    return 2;
  }
  rankwise::compare(std::stoul(argv[1]), std::stoi(argv[2]));
}
