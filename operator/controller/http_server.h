#pragma once

#include <functional>
#include <list>
#include <string>
#include <string_view>
#include <thread>

#include "base/fd.h"
#include "base/wait.h"
#include "controller/stream.h"

namespace rankwise::controller {

struct HttpResponse {
  int status = 200;
  std::string body;
};

/// Answers GET requests with plain text, one for each connection, on one thread of its own. A slow
/// client cannot keep out a probe: when the connections run out, the oldest is dropped.
class HttpServer {
 public:
  using Handler =
      std::function<HttpResponse(std::string_view path, const std::string& bearer_token)>;

  /// Throws Error if the port is taken.
  HttpServer(int port, Handler handler);
  int port() const;

 private:
  struct Connection {
    Stream stream;
    Deadline deadline;
    std::string request;
    /// What is left to send; empty while the request is being read.
    std::string response;
  };

  void serve(const std::stop_token& stop);
  void accept_waiting();
  /// False when the connection is done with.
  bool advance(Connection& connection);

  Fd listener_;
  Handler handler_;
  std::list<Connection> connections_;
  std::jthread thread_;
};

}  // namespace rankwise::controller
