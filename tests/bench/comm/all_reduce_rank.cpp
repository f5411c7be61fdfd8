// all_reduce_rank COUNT...: prints the median seconds of an all-reduce of each count of floats.
#include <algorithm>
#include <iostream>

#include "base/wait.h"
#include "rankwise/communicator.h"

namespace rw = rankwise;

int main(int argc, char** argv) {
  const rw::ProcessState state;
  rw::Communicator world(state);
  for (int i = 1; i < argc; ++i) {
    std::vector<float> values(std::stoul(argv[i]));
    const int calls = values.size() < 1'000'000 ? 20 : 1;
    std::vector<double> rounds;
    while (rounds.size() < 15) {
      world.barrier();
      const auto start = rw::Clock::now();
      for (int call = 0; call < calls; ++call) world.all_reduce(values);
      rounds.push_back(rw::Seconds(rw::Clock::now() - start).count() / calls);
    }
    std::ranges::sort(rounds);
    std::cout << rounds[rounds.size() / 2] << '\n';
  }
}
