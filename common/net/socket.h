#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "base/fd.h"
#include "base/wait.h"

/// Stream sockets, all non-blocking and closed on exec. Failures throw Error.
namespace rankwise {

/// `host` without the brackets of an IPv6 literal.
std::string_view unbracketed(std::string_view host);

/// Listens on every address, IPv4 and IPv6. Port 0 takes a free one.
Fd listen_tcp(int port);
/// Keeps the port from being given out, and lets another socket listen on it.
Fd reserve_tcp(int port);
int bound_port(const Fd& socket);
/// Whether an address of `host` is one of this machine's.
bool is_this_machine(std::string_view host);
/// One try at each address of `host`.
Fd connect_tcp(std::string_view host, int port, Deadline deadline);
/// Does not wait. The socket becomes writable, and `socket_error` then tells how it went.
Fd begin_connecting(std::string_view ip, int port);
/// 0 or an errno.
int socket_error(const Fd& socket);

/// Local sockets have abstract names, which leave no file behind.
Fd listen_local(std::string_view name);
Fd connect_local(std::string_view name);
std::pair<Fd, Fd> local_socket_pair();
bool peer_is_same_user(const Fd& local_socket);

/// Empty when no connection is waiting.
Fd accept_connection(const Fd& listener);

}  // namespace rankwise
