#include "store/endpoint.h"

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

}  // namespace rankwise::store
