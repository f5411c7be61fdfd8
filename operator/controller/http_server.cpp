#include "controller/http_server.h"

#include <httplib.h>
#include <sys/socket.h>

#include <array>
#include <cstring>
#include <regex>
#include <vector>

#include "base/log.h"
#include "kube/backoff.h"
#include "net/socket.h"

namespace rankwise::controller {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMaxConnections = 32;
constexpr std::size_t kMaxRequestBytes = 8192;
constexpr auto kConnectionLifetime = 10s;

/// Empty if there is none.
std::string bearer_token(const httplib::Request& request) {
  const std::string value = request.get_header_value("Authorization");
  return ::strncasecmp(value.c_str(), "bearer ", 7) == 0 ? value.substr(7) : "";
}

/// cpp-httplib reads the request and writes the response, but does not get the connections: its
/// listener speaks either TLS or plain HTTP, and each silent client would hold one of its threads.
class Responder : httplib::Server {
 public:
  explicit Responder(const HttpServer::Handler& handler) {
    set_pre_routing_handler([&](const httplib::Request& request, httplib::Response& response) {
      const auto [status, body] = request.method == "GET"
                                      ? handler(request.path, bearer_token(request))
                                      : HttpResponse{405, "only GET is served\n"};
      response.status = status;
      response.set_content(body, "text/plain; version=0.0.4; charset=utf-8");
      return HandlerResponse::Handled;
    });
  }

  std::string answer(const std::string& received) {
    // Any client could make an answer cost megabytes: of stack to parse a range, or to compress.
    static const std::regex costly("\n(range|accept-encoding):", std::regex::icase);
    const std::string request = std::regex_replace(received, costly, "\nIgnored:");
    httplib::detail::BufferStream buffer;
    buffer.write(request.data(), request.size());
    bool is_closed = false;
    process_request(buffer, true, is_closed, nullptr);
    return buffer.get_buffer().substr(request.size());
  }
};

}  // namespace

HttpServer::HttpServer(int port, Handler handler)
    : listener_(listen_tcp(port)),
      handler_(std::move(handler)),
      thread_([this](const std::stop_token& stop) { serve(stop); }) {}

int HttpServer::port() const { return bound_port(listener_); }

void HttpServer::serve(const std::stop_token& stop) {
  const std::stop_callback wake(stop, [this] { ::shutdown(listener_.get(), SHUT_RD); });
  while (true) {
    std::vector<pollfd> waits{{listener_.get(), POLLIN, 0}};
    for (const Connection& connection : connections_) waits.push_back(connection.stream.wait());
    wait_for_any(waits, connections_.empty() ? kNoDeadline : connections_.front().deadline);
    if (stop.stop_requested()) return;
    try {
      connections_.remove_if([this](Connection& connection) { return !advance(connection); });
      accept_waiting();
    } catch (const std::exception& error) {
      log_warning("cannot answer over HTTP: {}", error.what());
      connections_.clear();
      kube::pause(1s, stop);
    }
  }
}

void HttpServer::accept_waiting() {
  Fd socket = accept_connection(listener_);
  if (!socket) return;
  if (connections_.size() == kMaxConnections) connections_.pop_front();
  connections_.push_back({Stream(std::move(socket)), Clock::now() + kConnectionLifetime});
}

bool HttpServer::advance(Connection& connection) {
  auto& [stream, deadline, request, response] = connection;
  if (Clock::now() >= deadline) return false;
  if (response.empty()) {
    std::array<char, kMaxRequestBytes> buffer;
    const std::optional<std::size_t> received = stream.receive(buffer);
    if (!received) return false;
    request.append(buffer.data(), *received);
    if (request.find("\r\n\r\n") == std::string::npos) return request.size() < kMaxRequestBytes;
    response = Responder(handler_).answer(request);
  }
  const std::optional<std::size_t> sent = stream.send(response);
  return sent && !response.erase(0, *sent).empty();
}

}  // namespace rankwise::controller
