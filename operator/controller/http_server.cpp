#include "controller/http_server.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <vector>

#include "base/log.h"
#include "base/socket.h"
#include "kube/backoff.h"

namespace rankwise::controller {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMaxConnections = 32;
constexpr std::size_t kMaxRequestBytes = 8192;
constexpr auto kConnectionLifetime = 10s;

bool may_go_on(ssize_t result) {
  return result > 0 || (result < 0 && (errno == EAGAIN || errno == EINTR));
}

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
    for (const Connection& connection : connections_) {
      const short events = connection.response.empty() ? POLLIN : POLLOUT;
      waits.push_back({connection.socket.get(), events, 0});
    }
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
  connections_.push_back({std::move(socket), Clock::now() + kConnectionLifetime});
}

bool HttpServer::advance(Connection& connection) {
  auto& [socket, deadline, request, response] = connection;
  if (Clock::now() >= deadline) return false;
  if (response.empty()) {
    std::array<char, kMaxRequestBytes> buffer;
    const ssize_t received = ::recv(socket.get(), buffer.data(), buffer.size(), 0);
    if (received <= 0) return may_go_on(received);
    request.append(buffer.data(), received);
    if (request.find("\r\n\r\n") == std::string::npos) return request.size() < kMaxRequestBytes;
    response = answer(request);
  }
  const ssize_t sent = ::send(socket.get(), response.data(), response.size(), MSG_NOSIGNAL);
  if (sent <= 0) return may_go_on(sent);
  response.erase(0, sent);
  return !response.empty();
}

std::string HttpServer::answer(std::string_view request) const {
  HttpResponse response{405, "only GET is served\n"};
  if (request.starts_with("GET ")) {
    request.remove_prefix(4);
    response = handler_(request.substr(0, request.find_first_of(" ?\r")));
  }
  return strformat(
      "HTTP/1.1 {} {}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
      "Content-Length: {}\r\nConnection: close\r\n\r\n{}",
      response.status, response.status == 200 ? "OK" : "Error", response.body.size(),
      response.body);
}

}  // namespace rankwise::controller
