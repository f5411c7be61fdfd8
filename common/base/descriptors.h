#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "base/fd.h"

/// Small services of the operating system.
namespace rankwise {

/// Blocks until all is written. False, with errno set, if that fails.
bool write_all(int fd, std::string_view bytes);

struct Pipe {
  /// Non-blocking.
  Fd reader;
  Fd writer;
};
Pipe make_pipe();

/// Blocking local sockets that keep message boundaries.
std::pair<Fd, Fd> packet_socket_pair();
void set_nonblocking(const Fd& fd);

/// An unnamed file, which needs no writable file system.
Fd memory_file(const char* name, std::string_view content);

/// Such as "SIGTERM".
std::string signal_name(int signal);

}  // namespace rankwise
