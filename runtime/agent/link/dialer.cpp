#include "agent/link/dialer.h"

#include <memory>
#include <sstream>
#include <thread>

#include "agent/process/rank_environment.h"
#include "agent/timing.h"
#include "base/descriptors.h"
#include "base/errors.h"
#include "base/system.h"
#include "net/descriptor_passing.h"
#include "net/socket.h"

namespace rankwise::agent {
namespace {

constexpr Seconds kConnectTimeout{3};
constexpr std::size_t kMaxErrorBytes = 1024;

struct Route {
  /// Empty while the host is not known.
  std::function<std::string()> host;
  int port = 0;
  Seconds first_delay{0};
  Seconds longest_delay{1};
};

/// True once it has connected. Throws SystemError if nobody wants the result any more.
bool try_once(const Route& route, const Fd& results) {
  const std::string host = route.host();
  if (host.empty()) return false;
  Fd socket;
  std::string outcome = "connected";
  try {
    socket = connect_tcp(host, route.port, deadline_after(kConnectTimeout));
  } catch (const Error& error) {
    outcome = error.what();
  }
  send_parcel(results, outcome, socket ? std::vector{socket.get()} : std::vector<int>());
  return static_cast<bool>(socket);
}

void dial(const Route& route, const std::shared_ptr<Fd>& results) {
  const Time began = Clock::now();
  Seconds delay = route.first_delay;
  try {
    while (!wait_for(results->get(), POLLIN, deadline_after(delay)) && !try_once(route, *results)) {
      // Eager at first, and gentle with DNS during a long wait.
      delay = std::clamp(Seconds(Clock::now() - began) / 20, Seconds(0.01), route.longest_delay);
    }
  } catch (const SystemError&) {
    return;
  }
}

std::string first_word_of(const std::string& path) {
  std::string word;
  std::istringstream(read_small_file(path)) >> word;
  return word;
}

}  // namespace

Dialer::Dialer(Reactor& reactor, const LaunchOptions& options, const Destination& destination,
               Seconds delay, std::function<void(Fd)> on_connected)
    : on_connected_(std::move(on_connected)) {
  auto [ours, theirs] = packet_socket_pair();
  results_ = std::move(ours);
  // Held here too, so that the threads' ending does not look like news.
  results_writer_ = std::make_shared<Fd>(std::move(theirs));
  watch_.emplace(reactor, results_.get(), [this] { read_result(); });
  if (!destination.host.empty()) {
    const Route by_roster{[host = destination.host] { return host; }, destination.port, delay,
                          Seconds(0.25)};
    std::thread(dial, by_roster, results_writer_).detach();
    return;
  }
  Route by_name{[name = options.master_addr] { return name; }, agent_port_of(options), delay};
  if (const std::string& file = options.master_ip_file; !file.empty()) {
    const Route by_ip{[file] { return first_word_of(file); }, by_name.port, delay, Seconds(0.05)};
    std::thread(dial, by_ip, results_writer_).detach();
    // A launcher may have the name on its command line. Asking for it too early would have
    // "no such name" cached for that launcher as well.
    if (options.once_per_node) by_name.first_delay += Seconds(3);
  }
  std::thread(dial, by_name, results_writer_).detach();
}

void Dialer::read_result() {
  std::optional<Parcel> result = receive_parcel(results_, kMaxErrorBytes);
  if (!result) return;
  if (result->descriptors.empty()) {
    last_error_ = result->bytes;
    return;
  }
  const auto on_connected = on_connected_;
  on_connected(std::move(result->descriptors.front()));
}

}  // namespace rankwise::agent
