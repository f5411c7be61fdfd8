#include "data/workers/descriptors.h"

#include <fcntl.h>
#include <sys/syscall.h>

#include "base/errors.h"
#include "base/wait.h"
#include "net/descriptor_passing.h"

namespace rankwise::data {

bool try_send_descriptor(const Fd& socket, const Fd& descriptor) {
  try {
    return send_parcel(socket, "D", {descriptor.get()});
  } catch (const SystemError& error) {
    if (error.code() == EPIPE || error.code() == ECONNRESET) throw PeerError(error.what());
    throw_errno("cannot pass shared memory to a worker (see ulimit -n)", error.code());
  }
}

Fd receive_descriptor(const Fd& socket) {
  std::optional<Parcel> parcel;
  while (!(parcel = receive_parcel(socket, 1))) wait_for(socket.get(), POLLIN, kNoDeadline);
  if (parcel->bytes.empty()) throw PeerError("the connection was closed");
  if (parcel->descriptors.empty()) throw_errno("cannot receive shared memory", EMFILE);
  return std::move(parcel->descriptors.front());
}

Fd duplicate(const Fd& descriptor) {
  Fd copy(::fcntl(descriptor.get(), F_DUPFD_CLOEXEC, 0));
  if (!copy) throw_errno("cannot duplicate a descriptor");
  return copy;
}

Fd open_process(int pid) { return Fd(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0))); }

}  // namespace rankwise::data
