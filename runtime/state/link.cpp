#include "state/link.h"

#include "base/strformat.h"
#include "net/socket.h"
#include "net/tcp_state.h"
#include "rankwise/error.h"
#include "state/heartbeat.h"

namespace rankwise {
namespace {

using namespace std::chrono_literals;

constexpr auto kLongestLinger = 3s;

thread_local bool this_thread_has_turn = false;

}  // namespace

/// The right to use the client. Python runs signal handlers inside a wait, and one that makes a
/// collective call would otherwise wait for its own thread.
class Link::Turn {
 public:
  explicit Turn(Link& link) {
    if (link.forbidden_) {
      throw Error(
          strformat("this process is a child of rank {}, such as a loader worker, and "
                    "cannot make collective calls",
                    link.credentials_.rank));
    }
    if (this_thread_has_turn) {
      throw Error("a collective call was made inside another, as from a signal handler");
    }
    lock_ = std::unique_lock(link.turn_mutex_);
    this_thread_has_turn = true;
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { this_thread_has_turn = false; }

 private:
  std::unique_lock<std::mutex> lock_;
};

Link::Link(store::Endpoint endpoint, store::Credentials credentials)
    : endpoint_(std::move(endpoint)), credentials_(std::move(credentials)) {}

void Link::connect(std::chrono::duration<double> timeout) {
  if (is_alone()) return;
  const Turn turn(*this);
  client(timeout);
}

std::string Link::pick(const store::Call& call) {
  if (is_alone()) return std::string(call.value);
  const Turn turn(*this);
  const heartbeat::PeerWait wait;
  return client(call.timeout).pick(call);
}

std::vector<std::string> Link::gather(const store::Call& call) {
  if (is_alone()) return {std::string(call.value)};
  const Turn turn(*this);
  const heartbeat::PeerWait wait;
  return client(call.timeout).gather(call);
}

std::string Link::deal(const store::Call& call, const std::vector<std::string>& values) {
  if (is_alone()) return values.at(0);
  const Turn turn(*this);
  return client(call.timeout).deal(call, values);
}

void Link::fail(const store::Call& call) {
  if (is_alone()) return;
  const Turn turn(*this);
  client(call.timeout).fail(call);
}

void Link::say_working() {
  const std::unique_lock lock(turn_mutex_, std::try_to_lock);
  if (lock && client_) client_->say_working();
}

std::string Link::own_address(std::chrono::duration<double> timeout) {
  if (endpoint_.is_local()) return "127.0.0.1";
  const Turn turn(*this);
  const store::Client& connected = client(timeout);
  if (!server_) return local_address(connected.socket());
  std::string address = server_->address_seen_by_peers(deadline_after(timeout));
  if (address.empty()) throw TimeoutError("timed out: no other rank reached rank 0");
  return address;
}

void Link::before_exit() {
  const std::lock_guard lock(server_mutex_);
  if (server_) server_->linger(Clock::now() + kLongestLinger);
}

void Link::before_fork() {
  server_mutex_.lock();
  if (server_) server_->mutex().lock();
}

void Link::release_after_fork() {
  if (server_) server_->mutex().unlock();
  server_mutex_.unlock();
}

void Link::after_fork_in_child() {
  forbidden_ = forbidden_ || is_connected();
  if (is_connected()) ::close(socket_);
  if (server_) server_->close_in_child();
  release_after_fork();
}

store::Client& Link::client(std::chrono::duration<double> timeout) {
  if (!client_) {
    heartbeat::send_joining();
    client_ = credentials_.rank == 0
                  ? host()
                  : store::Client::connect(endpoint_, credentials_, deadline_after(timeout));
    socket_ = client_->socket().get();
    heartbeat::send_joined();
  }
  return *client_;
}

store::Client Link::host() {
  const std::lock_guard lock(server_mutex_);
  auto [ours, servers] = local_socket_pair();
  server_ = std::make_unique<store::Server>(endpoint_, credentials_, std::move(servers));
  return store::Client(Channel(std::move(ours), store::kMaxMessageBytes));
}

}  // namespace rankwise
