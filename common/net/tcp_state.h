#pragma once

#include <chrono>
#include <string>

#include "base/fd.h"

/// What the kernel knows about a connection.
namespace rankwise {

/// Numeric. Both are empty for a socket that is not TCP, or no longer connected.
std::string local_address(const Fd& socket);
std::string peer_address(const Fd& socket);

/// Has the kernel probe an idle connection each second, and never give it up.
void keep_probing(const Fd& socket);
/// Has the kernel end the connection once the peer has acknowledged nothing for that long.
void give_up_after_silence(const Fd& socket, std::chrono::milliseconds limit);
/// Since the peer's kernel last sent anything. A busy or frozen process on a live machine does not
/// make this grow. Zero for a socket that is not TCP.
std::chrono::duration<double> peer_silence(const Fd& socket);

}  // namespace rankwise
