// Two ranks learn the step between neighbouring tokens of the file that is the first argument.
#include <rankwise/rankwise.h>

#include <array>
#include <cmath>

namespace rw = rankwise;

double mean_over_ranks(const rw::ProcessState& state, double value) {
#ifdef WITH_COMM
  static rw::Communicator world(state);
  std::array values{value};
  world.all_reduce(values, rw::Reduce::mean);
  return values[0];
#else
  double sum = 0;
  for (const rw::Config& each : state.all_gather(value)) sum += each.as<double>();
  return sum / state.world_size();
#endif
}

void train(int /*local_rank*/, const rw::Config& data) {
  const rw::ProcessState state;
  rw::DataLoader loader(rw::dataset<rw::TokenDataset>(data), {.shuffle = true, .num_workers = 1});
  double step = 0;
  for (const rw::Batch& batch : loader) {
    const auto tokens = batch.get<std::int64_t>("tokens");
    step -= 0.5 * mean_over_ranks(state, step - static_cast<double>(tokens[1] - tokens[0]));
  }
  state.print(rw::version(), state.world_size(), "ranks learnt", std::round(step * 100) / 100);
}

int main(int argc, char** argv) {
  rw::init(argc, argv);
  rw::Parallel({.backend = "gloo", .nproc_per_node = 2})
      .run<train>({{"path", argv[1]}, {"seq_len", 1}, {"dtype", "uint8"}});
}
