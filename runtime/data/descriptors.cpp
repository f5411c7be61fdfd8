#include "data/descriptors.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <cstring>

#include "base/errors.h"
#include "base/wait.h"

namespace rankwise::data {
namespace {

/// One byte, with room for one descriptor.
struct Envelope {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr message{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
};

}  // namespace

bool try_send_descriptor(const Fd& socket, const Fd& descriptor) {
  Envelope envelope;
  cmsghdr* header = CMSG_FIRSTHDR(&envelope.message);
  header->cmsg_len = CMSG_LEN(sizeof(int));
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  const int number = descriptor.get();
  std::memcpy(CMSG_DATA(header), &number, sizeof number);
  if (::sendmsg(socket.get(), &envelope.message, MSG_NOSIGNAL | MSG_DONTWAIT) > 0) return true;
  if (errno == EAGAIN) return false;
  if (errno == EPIPE || errno == ECONNRESET) throw PeerError("the connection was closed");
  throw_errno("cannot pass shared memory to a worker (see ulimit -n)");
}

Fd receive_descriptor(const Fd& socket) {
  while (true) {
    Envelope envelope;
    const ssize_t count = ::recvmsg(socket.get(), &envelope.message, MSG_CMSG_CLOEXEC);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) {
      wait_for(socket.get(), POLLIN, kNoDeadline);
      continue;
    }
    if (count <= 0) throw PeerError("the connection was closed");
    const cmsghdr* header = CMSG_FIRSTHDR(&envelope.message);
    if (header == nullptr) throw_errno("a worker cannot receive shared memory", EMFILE);
    int number = -1;
    std::memcpy(&number, CMSG_DATA(header), sizeof number);
    return Fd(number);
  }
}

Fd duplicate(const Fd& descriptor) {
  Fd copy(::fcntl(descriptor.get(), F_DUPFD_CLOEXEC, 0));
  if (!copy) throw_errno("cannot duplicate a descriptor");
  return copy;
}

Fd open_process(int pid) { return Fd(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0))); }

}  // namespace rankwise::data
