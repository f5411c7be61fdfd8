#include "store/server.h"

#include <sys/eventfd.h>
#include <sys/resource.h>

#include <algorithm>
#include <new>

#include "base/log.h"
#include "net/socket.h"
#include "net/tcp_state.h"
#include "rankwise/error.h"
#include "store/quiet_thread.h"

namespace rankwise::store {
namespace {

using namespace std::chrono_literals;

constexpr int kMaxComplaints = 20;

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
      listener_(reactor_, endpoint.listen(), listener_settings()),
      stop_(::eventfd(0, EFD_CLOEXEC)),
      stop_watch_(reactor_, stop_.get(), [this] { is_stopping_ = true; }),
      rounds_(host_.world_size, [this](int rank, const Message& message) { send(rank, message); }),
      ranks_(host_.world_size) {
  allow_descriptors(host_.world_size + kSparePending);
  enrol(0, Channel(std::move(host_socket), kMaxMessageBytes));
  thread_ = start_quiet_thread([this] { run(); });
}

Server::~Server() { ::eventfd_write(stop_.get(), 1); }

int Server::port() const { return bound_port(listener_.socket()); }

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
  for (const auto& connection : ranks_) {
    if (connection) ::close(connection->channel.socket().get());
  }
  listener_.close_in_child();
  ::close(reactor_.fd());
  stop_.reset();
}

void Server::run() {
  const std::lock_guard lock(mutex_);
  while (!is_stopping_) {
    reactor_.wait(listener_.advance(Clock::now()), &mutex_);
    if (backlog_.empty()) release_host();
    changed_.notify_all();
  }
}

TokenListener::Settings Server::listener_settings() {
  return {
      .token = host_.token,
      .max_pending = [this] { return ranks_.size() - connected_ + kSparePending; },
      .same_user_only = is_local_,
      .token_in =
          [this](std::string_view greeting) {
            try {
              return decode_credentials(greeting).token;
            } catch (const PeerError&) {
              return host_.token + "?";  // so that it is told why
            }
          },
      .refuse = [this](std::string_view greeting) { return encode(admission_of(greeting, false)); },
      .admit = std::bind_front(&Server::admit, this),
      .warn =
          [this](const std::string& problem) {
            if (complaints_++ < kMaxComplaints) log_error("the store {}", problem);
          }};
}

Admission Server::admission_of(std::string_view greeting, bool has_token) {
  using enum Admission::Answer;
  Admission admission;
  try {
    const Credentials client = decode_credentials(greeting);
    admission = judge(client, host_, has_token);
    if (admission.answer == welcome && ranks_[client.rank]) {
      admission = {never,
                   strformat("another process is already rank {}; a child of a rank cannot make "
                             "collective calls",
                             client.rank)};
    } else if (admission.answer == welcome && rounds_.has_left(client.rank)) {
      // As when a shell script runs two programs in turn, and rank 0 is still in the first.
      admission = {later, strformat("rank {} has already come and gone", client.rank)};
    }
  } catch (const PeerError& error) {
    admission = {never, error.what()};
  }
  if (admission.answer == never && complaints_++ < kMaxComplaints) {
    log_warning("the store refused a client: {}", admission.reason);
  }
  return admission;
}

void Server::admit(Channel channel, std::string_view greeting) {
  const Admission admission = admission_of(greeting, true);
  channel.post(encode(admission));
  if (admission.answer != Admission::Answer::welcome) return;
  const int rank = decode_credentials(greeting).rank;
  if (!is_local_ && (address_.empty() || rank == host_.world_size - 1)) {
    address_ = local_address(channel.socket());
  }
  channel.set_max_message_bytes(kMaxMessageBytes);
  enrol(rank, std::move(channel));
  serve(rank);
}

void Server::enrol(int rank, Channel channel) {
  ++connected_;
  auto watch =
      std::make_unique<Watch>(reactor_, channel.socket().get(), [this, rank] { serve(rank); });
  ranks_[rank] = std::make_unique<Connection>(Connection{std::move(channel), {}, std::move(watch)});
}

void Server::serve(int rank) {
  if (backlog_.contains(rank)) flush(rank);
  try {
    while (const std::optional<std::string> message = ranks_[rank]->channel.try_receive()) {
      if (!obey(rank, *message)) return drop(rank);
    }
  } catch (const std::bad_alloc&) {
    log_error("the store dropped rank {}: there is no memory for its message", rank);
    drop(rank);
  } catch (const std::exception& error) {
    log_debug("the store lost rank {}: {}", rank, error.what());
    drop(rank);
  }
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

void Server::send(int rank, const Message& message) {
  rank == 0 ? held_for_host_.push_back(message) : push(rank, message);
}

void Server::push(int rank, Message message) {
  if (!ranks_[rank]) return;
  ranks_[rank]->outbox.push(std::move(message));
  flush(rank);
}

void Server::flush(int rank) {
  Connection& connection = *ranks_[rank];
  const bool done = connection.outbox.flush(connection.channel.socket());
  done ? void(backlog_.erase(rank)) : void(backlog_.insert(rank));
  connection.watch->set_events(done ? EPOLLIN : EPOLLIN | EPOLLOUT);
}

void Server::release_host() {
  for (Message& message : std::exchange(held_for_host_, {})) push(0, std::move(message));
}

void Server::drop(int rank) {
  --connected_;
  ranks_[rank].reset();
  backlog_.erase(rank);
  rounds_.rank_left(rank);
}

}  // namespace rankwise::store
