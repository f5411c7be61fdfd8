#pragma once

#include "base/fd.h"

/// Passing descriptors over a non-blocking local socket that carries nothing else.
namespace rankwise::data {

/// False if the socket is full. Throws PeerError if the peer is gone.
bool try_send_descriptor(const Fd& socket, const Fd& descriptor);
/// Waits for one. Throws PeerError if the peer is gone.
Fd receive_descriptor(const Fd& socket);

Fd duplicate(const Fd& descriptor);
/// Becomes readable when the process ends. Empty in a sandbox without pidfd_open, such as gVisor.
Fd open_process(int pid);

}  // namespace rankwise::data
