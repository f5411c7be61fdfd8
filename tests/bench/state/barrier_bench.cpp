// `barrier_bench RANKS ROUNDS`: prints the seconds until all ranks have connected and met once, and
// then those of each barrier. Every rank is a thread with its own TCP connection to a real store.
#include <iostream>
#include <thread>

#include "base/environment.h"
#include "net/socket.h"
#include "store/client.h"
#include "store/server.h"

int main(int argc, char** argv) {
  using namespace rankwise;
  using namespace rankwise::store;
  if (argc != 3) return 2;
  const auto ranks = static_cast<int>(parse_integer("RANKS", argv[1], 2, 1 << 16));
  const auto rounds = parse_integer("ROUNDS", argv[2], 1, 1 << 20);
  const Call barrier{.name = "wait_for_everyone", .timeout = std::chrono::minutes(1)};

  Deadline last = Clock::now();
  Endpoint endpoint{.host = "127.0.0.1"};
  auto [ours, servers] = local_socket_pair();
  const Server server(endpoint, {.world_size = ranks}, std::move(servers));
  endpoint.port = server.port();

  std::vector<std::jthread> others;
  for (int rank = 1; rank < ranks; ++rank) {
    others.emplace_back([&, rank] {
      Client client = Client::connect(endpoint, {rank, ranks}, deadline_after(barrier.timeout));
      for (int round = 0; round <= rounds; ++round) client.pick(barrier);
    });
  }
  Client host(Channel(std::move(ours), kMaxMessageBytes));
  for (int round = 0; round <= rounds; ++round) {
    host.pick(barrier);
    const Deadline now = Clock::now();
    std::cout << std::chrono::duration<double>(now - std::exchange(last, now)).count() << '\n';
  }
}
