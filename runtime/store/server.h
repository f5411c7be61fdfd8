#pragma once

#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <thread>
#include <unordered_map>
#include <vector>

#include "net/channel.h"
#include "store/endpoint.h"
#include "store/handshake.h"
#include "store/outbox.h"
#include "store/rounds.h"

namespace rankwise::store {

/// The store: a thread of rank 0 that admits the other ranks and runs their Rounds.
///
/// A client is a stranger until it has shown its credentials. Strangers get a few seconds and a few
/// kilobytes, and the oldest is dropped when there are too many.
class Server {
 public:
  static constexpr std::size_t kSpareStrangers = 128;

  /// `host_socket` leads to rank 0's own client, which needs no handshake. Throws Error.
  Server(const Endpoint& endpoint, Credentials host, Fd host_socket);
  ~Server();

  int port() const;
  /// Where another rank reached this host. Waits for one; empty at the deadline.
  std::string address_seen_by_peers(Deadline deadline);
  /// Waits while other ranks would miss the store.
  void linger(Deadline deadline);

  /// Hold this across fork. The child then calls close_in_child and never destroys the server.
  std::mutex& mutex() { return mutex_; }
  void close_in_child();

 private:
  /// Never reused, and ordered by age.
  using Id = std::uint64_t;
  struct Connection {
    Channel channel;
    Outbox outbox;
    /// Negative for a stranger.
    int rank = -1;
  };

  void run();
  void watch(int operation, int fd, Id id, std::uint32_t events);
  Id add(Fd socket);
  void accept_waiting();
  void drop_stale_strangers();
  void serve(Id id);
  /// These two return whether the client may stay.
  bool greet(Id id, std::string_view message);
  bool obey(int rank, std::string_view message);
  Admission admission_of(const Credentials& client) const;
  void enrol(Id id, int rank);
  void send(int rank, const Message& message);
  void flush(Id id);
  void release_host();
  void drop(Id id);

  const Credentials host_;
  const bool is_local_;
  Fd listener_;
  Fd poller_;
  Fd stop_;

  std::mutex mutex_;
  std::condition_variable changed_;
  Rounds rounds_;
  Id next_id_;
  std::unordered_map<Id, Connection> connections_;
  std::map<Id, Deadline> strangers_;
  /// By rank; 0 for one that is not connected.
  std::vector<Id> ranks_;
  /// Connections with something left to write.
  std::set<Id> backlog_;
  /// Rank 0 may exit as soon as it has its answer, so it gets that after everyone else.
  std::vector<Message> held_for_host_;
  std::string address_;
  int complaints_ = 0;

  std::jthread thread_;
};

}  // namespace rankwise::store
