#include "store/server.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <new>

#include "base/errors.h"
#include "base/log.h"
#include "net/socket.h"
#include "store/quiet_thread.h"

namespace rankwise::store {
namespace {

using namespace std::chrono_literals;

constexpr auto kTimeToGreet = 10s;
constexpr int kMaxComplaints = 20;
constexpr std::uint64_t kListenerId = 1;
constexpr std::uint64_t kStopId = 2;

// The usual soft limit of 1,024 is too low for a large job.
void allow_descriptors(rlim_t count) {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  if (limit.rlim_max < count) {
    throw Error(strformat("rank 0 needs {} open files for the store, but `ulimit -Hn` is {}", count,
                          limit.rlim_max));
  }
  if (limit.rlim_cur >= 2 * count) return;
  limit.rlim_cur = std::min(limit.rlim_max, limit.rlim_cur + count);
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

Server::Server(const Endpoint& endpoint, Credentials host, Fd host_socket)
    : host_(std::move(host)),
      is_local_(endpoint.is_local()),
      listener_(endpoint.listen()),
      poller_(::epoll_create1(EPOLL_CLOEXEC)),
      stop_(::eventfd(0, EFD_CLOEXEC)),
      rounds_(host_.world_size, [this](int rank, const Message& message) { send(rank, message); }),
      next_id_(kStopId + 1),
      ranks_(host_.world_size) {
  allow_descriptors(host_.world_size + kSpareStrangers);
  watch(EPOLL_CTL_ADD, listener_.get(), kListenerId, EPOLLIN);
  watch(EPOLL_CTL_ADD, stop_.get(), kStopId, EPOLLIN);
  enrol(add(std::move(host_socket)), 0);
  thread_ = start_quiet_thread([this] { run(); });
}

Server::~Server() { ::eventfd_write(stop_.get(), 1); }

int Server::port() const { return bound_port(listener_); }

std::string Server::address_seen_by_peers(Deadline deadline) {
  while (true) {
    if (const std::lock_guard lock(mutex_); !address_.empty() || Clock::now() >= deadline) {
      return address_;
    }
    sleep_until(Clock::now() + 2ms);  // unlike a condition variable, this can be interrupted
  }
}

void Server::linger(Deadline deadline) {
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, deadline,
                      [this] { return backlog_.empty() && !rounds_.needed_without_host(); });
}

void Server::close_in_child() {
  for (const auto& [id, connection] : connections_) ::close(connection.channel.socket().get());
  listener_.reset();
  poller_.reset();
  stop_.reset();
}

void Server::run() {
  std::array<epoll_event, 256> events{};
  for (int timeout_ms = -1;;) {
    const int count = ::epoll_wait(poller_.get(), events.data(), events.size(), timeout_ms);
    const std::lock_guard lock(mutex_);
    for (const epoll_event& event : std::span(events).first(std::max(count, 0))) {
      const Id id = event.data.u64;
      if (id == kStopId) return;
      if (id == kListenerId) {
        accept_waiting();
      } else {
        serve(id);
      }
    }
    drop_stale_strangers();
    if (backlog_.empty()) release_host();
    changed_.notify_all();
    timeout_ms = strangers_.empty() ? -1 : 1000;
  }
}

void Server::watch(int operation, int fd, Id id, std::uint32_t events) {
  epoll_event event{.events = events, .data = {.u64 = id}};
  if (::epoll_ctl(poller_.get(), operation, fd, &event) != 0 && operation == EPOLL_CTL_ADD) {
    throw_errno("the store cannot watch a socket");
  }
}

Server::Id Server::add(Fd socket) {
  const Id id = next_id_++;
  watch(EPOLL_CTL_ADD, socket.get(), id, EPOLLIN);
  connections_.emplace(id, Connection{Channel(std::move(socket), kMaxHandshakeBytes)});
  strangers_.emplace(id, Clock::now() + kTimeToGreet);
  return id;
}

void Server::accept_waiting() {
  try {
    // Bounded, so that a flood of connections cannot starve the ranks.
    for (int i = 0; i < 64; ++i) {
      Fd socket = accept_connection(listener_);
      if (!socket) return;
      if (!is_local_ || peer_is_same_user(socket)) add(std::move(socket));
    }
  } catch (const Error& error) {
    if (!strangers_.empty()) return drop(strangers_.begin()->first);
    if (complaints_++ < kMaxComplaints) log_error("the store {}", error.what());
    std::this_thread::sleep_for(10ms);
  }
}

void Server::drop_stale_strangers() {
  while (!strangers_.empty() && (connections_.size() > ranks_.size() + kSpareStrangers ||
                                 strangers_.begin()->second < Clock::now())) {
    drop(strangers_.begin()->first);
  }
}

void Server::serve(Id id) {
  const auto found = connections_.find(id);
  if (found == connections_.end()) return;
  Connection& connection = found->second;
  if (backlog_.contains(id)) flush(id);
  try {
    while (const std::optional<std::string> message = connection.channel.try_receive()) {
      const bool stays =
          connection.rank < 0 ? greet(id, *message) : obey(connection.rank, *message);
      if (!stays) return drop(id);
    }
  } catch (const std::bad_alloc&) {
    if (connection.rank >= 0) {
      log_error("the store dropped rank {}: there is no memory for its message", connection.rank);
    }
    drop(id);
  } catch (const std::exception& error) {
    if (connection.rank >= 0)
      log_debug("the store lost rank {}: {}", connection.rank, error.what());
    drop(id);
  }
}

bool Server::greet(Id id, std::string_view message) {
  Credentials client;
  Admission admission;
  try {
    client = decode_credentials(message);
    admission = admission_of(client);
  } catch (const PeerError& error) {
    admission = {Admission::Answer::never, error.what()};
  }
  connections_.at(id).outbox.push(std::make_shared<const std::string>(encode(admission)));
  flush(id);
  if (admission.answer == Admission::Answer::never && complaints_++ < kMaxComplaints) {
    log_warning("the store refused a client: {}", admission.reason);
  }
  if (admission.answer != Admission::Answer::welcome) return false;
  enrol(id, client.rank);
  return true;
}

bool Server::obey(int rank, std::string_view message) {
  try {
    const Request request = decode_request(message);
    rounds_.handle(rank, request);
    if (rank == 0 && request.verb == Verb::give_up) release_host();
    return true;
  } catch (const PeerError& error) {
    // The ranks see only a closed connection.
    log_error("the store dropped rank {}: {}", rank, error.what());
    return false;
  }
}

Admission Server::admission_of(const Credentials& client) const {
  Admission admission = judge(client, host_);
  if (admission.answer != Admission::Answer::welcome) return admission;
  if (ranks_[client.rank] != 0) {
    return {Admission::Answer::never,
            strformat("another process is already rank {}; a child of a rank cannot make "
                      "collective calls",
                      client.rank)};
  }
  // As when a shell script runs two programs in turn, and rank 0 is still in the first.
  if (rounds_.has_left(client.rank)) {
    return {Admission::Answer::later, strformat("rank {} has already come and gone", client.rank)};
  }
  return admission;
}

void Server::enrol(Id id, int rank) {
  Connection& connection = connections_.at(id);
  if (rank != 0 && !is_local_ && (address_.empty() || rank == host_.world_size - 1)) {
    address_ = local_address(connection.channel.socket());
  }
  connection.rank = rank;
  connection.channel.set_max_message_bytes(kMaxMessageBytes);
  ranks_[rank] = id;
  strangers_.erase(id);
}

void Server::send(int rank, const Message& message) {
  if (rank == 0) return held_for_host_.push_back(message);
  if (ranks_[rank] == 0) return;
  connections_.at(ranks_[rank]).outbox.push(message);
  flush(ranks_[rank]);
}

void Server::flush(Id id) {
  Connection& connection = connections_.at(id);
  const Fd& socket = connection.channel.socket();
  const bool done = connection.outbox.flush(socket);
  const bool changed = done ? backlog_.erase(id) > 0 : backlog_.insert(id).second;
  if (changed) watch(EPOLL_CTL_MOD, socket.get(), id, done ? EPOLLIN : EPOLLIN | EPOLLOUT);
}

void Server::release_host() {
  for (Message& message : std::exchange(held_for_host_, {})) {
    if (ranks_[0] == 0) return;
    connections_.at(ranks_[0]).outbox.push(std::move(message));
    flush(ranks_[0]);
  }
}

void Server::drop(Id id) {
  const auto node = connections_.extract(id);
  const Connection& connection = node.mapped();
  // Closing is not enough while a child that is about to exec holds the socket too.
  watch(EPOLL_CTL_DEL, connection.channel.socket().get(), id, 0);
  strangers_.erase(id);
  backlog_.erase(id);
  if (connection.rank < 0) return;
  ranks_[connection.rank] = 0;
  rounds_.rank_left(connection.rank);
}

}  // namespace rankwise::store
