#include "base/descriptors.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <array>
#include <cstring>

#include "base/errors.h"
#include "base/strformat.h"
#include "base/wait.h"

namespace rankwise {

bool write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(fd, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno == EAGAIN) {
      wait_for(fd, POLLOUT, kNoDeadline);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

Pipe make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("cannot make a pipe");
  Pipe pipe{Fd(ends[0]), Fd(ends[1])};
  set_nonblocking(pipe.reader);
  return pipe;
}

std::pair<Fd, Fd> packet_socket_pair() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw_errno("cannot make a socket pair");
  }
  return {Fd(ends[0]), Fd(ends[1])};
}

void set_nonblocking(const Fd& fd) { ::fcntl(fd.get(), F_SETFL, O_NONBLOCK); }

Fd memory_file(const char* name, std::string_view content) {
  Fd file(::memfd_create(name, MFD_CLOEXEC));
  if (!file || !write_all(file.get(), content)) throw_errno("cannot make a file in memory");
  ::lseek(file.get(), 0, SEEK_SET);
  return file;
}

std::string signal_name(int signal) {
  const char* name = ::sigabbrev_np(signal);
  return name != nullptr ? strformat("SIG{}", name) : strformat("signal {}", signal);
}

}  // namespace rankwise
