#include "controller/http_server.h"

#include <sys/socket.h>

#include <array>
#include <cstring>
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
std::string bearer_token(const std::string& request) {
  const std::string_view header = "\r\nauthorization: bearer ";
  const char* const found = ::strcasestr(request.c_str(), std::string(header).c_str());
  if (found == nullptr) return "";
  const std::string_view rest(found + header.size());
  return std::string(rest.substr(0, rest.find_first_of(" \r")));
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
    response = answer(request);
  }
  const std::optional<std::size_t> sent = stream.send(response);
  return sent && !response.erase(0, *sent).empty();
}

std::string HttpServer::answer(std::string_view request) const {
  HttpResponse response{405, "only GET is served\n"};
  if (request.starts_with("GET ")) {
    request.remove_prefix(4);
    response = handler_(request.substr(0, request.find_first_of(" ?\r")),
                        bearer_token(std::string(request)));
  }
  return strformat(
      "HTTP/1.1 {} {}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
      "Content-Length: {}\r\nConnection: close\r\n\r\n{}",
      response.status, response.status == 200 ? "OK" : "Error", response.body.size(),
      response.body);
}

}  // namespace rankwise::controller
