// Saves a checkpoint at the first argument, or prints what kept it from doing so.
#include <rankwise/checkpoints.h>

#include <iostream>

int main(int /*argc*/, char** argv) {
  try {
    rankwise::Checkpoints(argv[1]).save(7);
    std::cout << "saved step " << rankwise::Checkpoints::find_latest(argv[1])->step << '\n';
  } catch (const rankwise::Error& error) {
    std::cout << error.what() << '\n';
  }
}
