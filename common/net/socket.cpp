#include "net/socket.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <memory>

#include "base/errors.h"
#include "base/strformat.h"

namespace rankwise {
namespace {

constexpr int kStream = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;

void set_option(const Fd& socket, int level, int name, int value) {
  ::setsockopt(socket.get(), level, name, &value, sizeof value);
}

template <class Address>
bool bind_to(const Fd& socket, const Address& address, socklen_t size = sizeof(Address)) {
  return ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), size) == 0;
}

std::unique_ptr<addrinfo, void (*)(addrinfo*)> resolve(std::string_view host, int port,
                                                       int flags = 0) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV | flags, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int status = ::getaddrinfo(std::string(unbracketed(host)).c_str(),
                                   std::to_string(port).c_str(), &hints, &found);
  if (status != 0) throw Error(strformat("cannot resolve {}: {}", host, ::gai_strerror(status)));
  return {found, ::freeaddrinfo};
}

std::pair<sockaddr_un, socklen_t> abstract_address(std::string_view name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (name.size() >= sizeof address.sun_path) {
    throw ConfigError(strformat("the local socket name \"{}\" is too long", name));
  }
  name.copy(address.sun_path + 1, name.size());
  return {address, offsetof(sockaddr_un, sun_path) + 1 + name.size()};
}

// Linux can give a client the very port that it dials while nobody listens there.
bool is_connected_to_itself(const Fd& socket) {
  std::array<char, sizeof(sockaddr_storage)> own{}, peer{};
  socklen_t own_size = own.size(), peer_size = peer.size();
  ::getsockname(socket.get(), reinterpret_cast<sockaddr*>(own.data()), &own_size);
  ::getpeername(socket.get(), reinterpret_cast<sockaddr*>(peer.data()), &peer_size);
  return own == peer;
}

int connect_or_errno(const Fd& socket, const addrinfo& address, Deadline deadline) {
  if (::connect(socket.get(), address.ai_addr, address.ai_addrlen) != 0) {
    if (errno != EINPROGRESS) return errno;
    if (!wait_for(socket.get(), POLLOUT, deadline)) return ETIMEDOUT;
  }
  return socket_error(socket);
}

}  // namespace

std::string_view unbracketed(std::string_view host) {
  return host.starts_with('[') && host.ends_with(']') ? host.substr(1, host.size() - 2) : host;
}

Fd reserve_tcp(int port) {
  const std::uint16_t network_port = htons(static_cast<std::uint16_t>(port));
  Fd socket(::socket(AF_INET6, kStream, 0));
  const bool has_ipv6 = static_cast<bool>(socket);
  if (!has_ipv6) socket.reset(::socket(AF_INET, kStream, 0));
  set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);  // accepted sockets inherit it
  if (has_ipv6) set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  const bool is_bound = has_ipv6 ? bind_to(socket, sockaddr_in6{AF_INET6, network_port})
                                 : bind_to(socket, sockaddr_in{AF_INET, network_port});
  if (!is_bound) throw_errno(strformat("cannot listen on port {}", port));
  return socket;
}

Fd listen_tcp(int port) {
  Fd socket = reserve_tcp(port);
  if (::listen(socket.get(), SOMAXCONN) != 0)
    throw_errno(strformat("cannot listen on port {}", port));
  return socket;
}

int bound_port(const Fd& socket) {
  sockaddr_in6 address{};  // the port lies at the same offset in both families
  socklen_t size = sizeof address;
  if (::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size) != 0) {
    throw_errno("cannot read a socket's port");
  }
  return ntohs(address.sin6_port);
}

bool is_this_machine(std::string_view host) {
  const auto addresses = resolve(host, 0);
  for (const addrinfo* address = addresses.get(); address != nullptr; address = address->ai_next) {
    const Fd socket(::socket(address->ai_family, kStream, 0));
    if (bind_to(socket, *address->ai_addr, address->ai_addrlen)) return true;
  }
  return false;
}

Fd connect_tcp(std::string_view host, int port, Deadline deadline) {
  const auto addresses = resolve(host, port);
  int error = 0;
  for (const addrinfo* address = addresses.get(); address != nullptr; address = address->ai_next) {
    Fd socket(::socket(address->ai_family, kStream, 0));
    error = socket ? connect_or_errno(socket, *address, deadline) : errno;
    if (error != 0) continue;
    set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
    return socket;
  }
  throw_errno(strformat("cannot connect to {} port {}", host, port), error);
}

Fd begin_connecting(std::string_view ip, int port) {
  const auto address = resolve(ip, port, AI_NUMERICHOST);
  Fd socket(::socket(address->ai_family, kStream, 0));
  if (!socket || (::connect(socket.get(), address->ai_addr, address->ai_addrlen) != 0 &&
                  errno != EINPROGRESS)) {
    throw_errno(strformat("cannot connect to {} port {}", ip, port));
  }
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  return socket;
}

int socket_error(const Fd& socket) {
  int error = 0;
  socklen_t size = sizeof error;
  ::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  return error == 0 && is_connected_to_itself(socket) ? ECONNREFUSED : error;
}

Fd listen_local(std::string_view name) {
  const auto [address, size] = abstract_address(name);
  Fd socket(::socket(AF_UNIX, kStream, 0));
  if (!bind_to(socket, address, size) || ::listen(socket.get(), SOMAXCONN) != 0) {
    throw_errno(strformat("cannot listen on the local socket {}", name));
  }
  return socket;
}

Fd connect_local(std::string_view name) {
  const auto [address, size] = abstract_address(name);
  Fd socket(::socket(AF_UNIX, kStream, 0));
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), size) != 0) {
    throw_errno(strformat("cannot connect to the local socket {}", name));
  }
  return socket;
}

std::pair<Fd, Fd> local_socket_pair() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, kStream, 0, ends.data()) != 0) throw_errno("cannot make a socket pair");
  return {Fd(ends[0]), Fd(ends[1])};
}

bool peer_is_same_user(const Fd& local_socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return ::getsockopt(local_socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == ::geteuid();
}

Fd accept_connection(const Fd& listener) {
  Fd socket(::accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!socket && (errno == EMFILE || errno == ENFILE)) throw_errno("cannot accept a connection");
  return socket;
}

}  // namespace rankwise
