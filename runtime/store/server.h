#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "net/token_listener.h"
#include "store/endpoint.h"
#include "store/handshake.h"
#include "store/outbox.h"
#include "store/rounds.h"

namespace rankwise::store {

/// The store: a thread of rank 0 that admits the other ranks and runs their Rounds.
class Server {
 public:
  static constexpr std::size_t kSparePending = 128;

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
  struct Connection {
    Channel channel;
    Outbox outbox;
    std::unique_ptr<Watch> watch;
  };

  void run();
  TokenListener::Settings listener_settings();
  Admission admission_of(std::string_view greeting, bool has_token);
  void admit(Channel channel, std::string_view greeting);
  void enrol(int rank, Channel channel);
  void serve(int rank);
  /// Returns whether the rank may stay.
  bool obey(int rank, std::string_view message);
  void send(int rank, const Message& message);
  void push(int rank, Message message);
  void flush(int rank);
  void release_host();
  void drop(int rank);

  const Credentials host_;
  const bool is_local_;

  std::mutex mutex_;
  std::condition_variable changed_;
  Reactor reactor_;
  TokenListener listener_;
  Fd stop_;
  Watch stop_watch_;
  bool is_stopping_ = false;

  Rounds rounds_;
  /// By rank; null for one that is not connected.
  std::vector<std::unique_ptr<Connection>> ranks_;
  std::size_t connected_ = 0;
  /// Ranks with something left to write.
  std::set<int> backlog_;
  /// Rank 0 may exit as soon as it has its answer, so it gets that after everyone else.
  std::vector<Message> held_for_host_;
  std::string address_;
  int complaints_ = 0;

  std::jthread thread_;
};

}  // namespace rankwise::store
