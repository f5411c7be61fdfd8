#include "store/endpoint.h"

#include <netdb.h>
#include <sys/socket.h>

#include <array>

#include "base/errors.h"
#include "base/strformat.h"
#include "net/socket.h"

namespace rankwise::store {

std::string Endpoint::describe() const {
  return is_local() ? "the local socket " + local_name : strformat("{} port {}", host, port);
}

Fd Endpoint::listen() const {
  try {
    return is_local() ? listen_local(local_name) : listen_tcp(port);
  } catch (const SystemError& error) {
    if (error.code() != EADDRINUSE) throw;
    throw Error(strformat("rank 0 cannot host the store: {}; {}", error.what(),
                          is_local() ? "another process is rank 0 with the same MASTER_PORT"
                                     : "RANKWISE_STORE_PORT chooses another port"));
  }
}

Fd Endpoint::connect(Deadline deadline) const {
  if (!is_local()) return connect_tcp(host, port, deadline);
  Fd socket = connect_local(local_name);
  if (!peer_is_same_user(socket)) throw Error(describe() + " belongs to another user");
  return socket;
}

std::string local_address(const Fd& socket) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  std::array<char, NI_MAXHOST> text{};
  if (::getsockname(socket.get(), address, &size) != 0 ||
      ::getnameinfo(address, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST) != 0) {
    throw_errno("cannot read this host's address");
  }
  const std::string_view numeric(text.data());
  constexpr std::string_view kMappedIpv4 = "::ffff:";
  return std::string(numeric.substr(numeric.starts_with(kMappedIpv4) ? kMappedIpv4.size() : 0));
}

}  // namespace rankwise::store
