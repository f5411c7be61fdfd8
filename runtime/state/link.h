#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "store/client.h"
#include "store/server.h"

namespace rankwise {

/// This process's tie to the other ranks: a client of the store, and on rank 0 the store too. Both
/// start on first use. Thread-safe; calls take turns. A world of one needs neither.
class Link {
 public:
  Link(store::Endpoint endpoint, store::Credentials credentials);

  void connect(std::chrono::duration<double> timeout);
  bool is_connected() const { return socket_ >= 0; }

  // As in store::Client.
  std::string pick(const store::Call& call);
  std::vector<std::string> gather(const store::Call& call);
  std::string deal(const store::Call& call, const std::vector<std::string>& values);
  void fail(const store::Call& call);
  /// Does nothing while another call is under way.
  void say_working();

  std::string own_address(std::chrono::duration<double> timeout);
  /// Makes every later call throw: this process is not the rank, only its child.
  void forbid() { forbidden_ = true; }
  bool is_forbidden() const { return forbidden_; }

  /// On rank 0, waits a moment if other ranks would miss the store.
  void before_exit();
  // A forked child closes its copies of the sockets, or they would hide the death of this process.
  void before_fork();
  void release_after_fork();
  void after_fork_in_child();

 private:
  class Turn;

  bool is_alone() const { return credentials_.world_size == 1; }
  store::Client& client(std::chrono::duration<double> timeout);
  store::Client host();

  const store::Endpoint endpoint_;
  const store::Credentials credentials_;
  std::atomic<bool> forbidden_ = false;

  std::mutex turn_mutex_;
  std::optional<store::Client> client_;
  std::atomic<int> socket_ = -1;

  /// Never held while waiting, so that fork and exit can take it.
  std::mutex server_mutex_;
  std::unique_ptr<store::Server> server_;
};

}  // namespace rankwise
