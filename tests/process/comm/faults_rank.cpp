// What ranks do while test_collectives.py kills, freezes or misconfigures them.
#include <gmock/gmock.h>

#include <csignal>
#include <iostream>

#include "cuda/driver.h"
#include "cuda/library.h"
#include "placed.h"
#include "state/queued_work.h"
#include "support/errors.h"

namespace rankwise {
namespace {

using test::error_of;
using test::Placed;
using testing::HasSubstr;

// Prints what `work` throws for test_collectives.py to judge. Every later call must throw the same,
// and so must what a save waits for.
void report_failure(Communicator& world, const std::function<void()>& work) {
  try {
    work();
    ADD_FAILURE() << "the call succeeded";
  } catch (const PeerError& error) {
    std::cout << "caught PeerError: " << error.what() << std::endl;
    EXPECT_EQ(error_of<PeerError>([&] { world.barrier(); }), error.what());
    EXPECT_EQ(error_of<PeerError>(QueuedWork::await_all), error.what());
  } catch (const TimeoutError& error) {
    std::cout << "caught TimeoutError: " << error.what() << std::endl;
    EXPECT_EQ(error_of<TimeoutError>([&] { world.barrier(); }), error.what());
    EXPECT_EQ(error_of<TimeoutError>(QueuedWork::await_all), error.what());
  }
}

// Rank 1 gets `signal` between two calls.
void survive(int signal, Seconds timeout) {
  const ProcessState state;
  Communicator world(state);
  Placed<float> values(std::vector<float>(700'000), state.device().is_cuda());
  const auto step = [&] {
    world.all_reduce(values.span());
    values.read();  // blocks in CUDA, where only the watching thread can end the wait
    world.synchronize();
  };
  step();
  world.barrier();
  state.wait_for_everyone();
  if (state.rank() == 1) std::raise(signal);
  state.set_timeout(timeout);
  report_failure(world, step);
}

TEST(Faults, DeadPeer) { survive(SIGKILL, Seconds(40)); }

TEST(Faults, FrozenPeer) { survive(SIGSTOP, Seconds(1.5)); }

// Goes on until a rank is killed from outside, at whatever moment.
TEST(Faults, KilledInMidCall) {
  const ProcessState state;
  Communicator world(state);
  Placed<float> values(std::vector<float>(120'000), state.device().is_cuda());
  const auto all = values.span();
  const auto mine =
      all.subspan(all.size() / world.size() * world.rank(), all.size() / world.size());
  world.barrier();
  std::cout << "connected" << std::endl;
  state.set_timeout(Seconds(10));
  report_failure(world, [&] {
    for (int round = 0; round < 100'000; ++round) {
      world.all_reduce(all);
      world.broadcast(all, round % world.size());
      world.reduce_scatter(all, mine);
      world.all_gather(mine, all);
    }
  });
}

// A rank that finishes first and closes must not take the end of a call from the others.
TEST(Closing, RightAfterACall) {
  const ProcessState state;
  for (int round = 0; round < 12; ++round) {
    Communicator world(state);
    std::vector<int> all(3000 * world.size(), 1);
    const auto mine = std::span(all).subspan(3000 * world.rank(), 3000);
    if (round % 6 == 0) world.all_reduce(all);
    if (round % 6 == 1) world.broadcast(all, round % world.size());
    if (round % 6 == 2) world.reduce_scatter(all, mine);
    if (round % 6 == 3) world.all_gather(mine, all);
    if (round % 6 == 4) world.barrier();
    EXPECT_EQ(mine.back(), round % 6 == 0 || round % 6 == 2 ? world.size() : 1);
  }
}

TEST(Faults, UnequalCalls) {
  const ProcessState state;
  Communicator world(state);
  std::vector<float> values(state.rank() < 2 ? 10 : 20);
  std::cout << error_of([&] { world.all_reduce(values); }) << std::endl;
  EXPECT_THROW(world.barrier(), Error);
}

TEST(Faults, NcclWithoutGpu) {
  EXPECT_THAT(error_of<ConfigError>([] { Communicator world{ProcessState()}; }),
              HasSubstr("nccl, which needs a GPU: CUDA_VISIBLE_DEVICES is ''"));
}

TEST(Faults, GraphCapture) {
  Communicator world{ProcessState()};
  Placed<float> values({1}, true);
  const cuda::SideStream stream;
  cuda::call("cuStreamBeginCapture_v2", stream.get(), 0);
  EXPECT_THAT(error_of<ConfigError>([&] { world.all_reduce(values.span(), {}, stream.get()); }),
              HasSubstr("CUDA graph"));
  void* graph = nullptr;
  cuda::call("cuStreamEndCapture", stream.get(), &graph);
  world.barrier();
}

TEST(Faults, GpuMemoryOnGloo) {
  Communicator world{ProcessState()};
  cuda::bind_device(0);
  Placed<float> values({1}, true);
  EXPECT_THAT(error_of<ConfigError>([&] { world.all_reduce(values.span()); }),
              HasSubstr("only host memory"));
}

}  // namespace
}  // namespace rankwise
