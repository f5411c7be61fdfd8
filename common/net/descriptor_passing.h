#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"

/// Messages that carry file descriptors over a local socket.
namespace rankwise {

inline constexpr std::size_t kMaxPassedDescriptors = 8;

struct Parcel {
  /// Empty when the peer has closed its end.
  std::string bytes;
  std::vector<Fd> descriptors;
};

/// False if the socket is non-blocking and full. Throws SystemError if the peer is gone.
bool send_parcel(const Fd& socket, std::string_view bytes,
                 const std::vector<int>& descriptors = {});

/// Never blocks: empty if nothing has arrived.
std::optional<Parcel> receive_parcel(const Fd& socket, std::size_t max_bytes);

}  // namespace rankwise
