#include "store/outbox.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace rankwise::store {
namespace {

ssize_t send_from(const Fd& socket, const std::string& message, std::size_t offset) {
  auto length = static_cast<std::uint32_t>(message.size());
  const std::size_t in_length = std::min(offset, sizeof length);
  const std::size_t in_body = offset - in_length;
  std::array<iovec, 2> parts{
      {{reinterpret_cast<char*>(&length) + in_length, sizeof length - in_length},
       {const_cast<char*>(message.data()) + in_body, message.size() - in_body}}};
  const msghdr header{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  return ::sendmsg(socket.get(), &header, MSG_NOSIGNAL | MSG_DONTWAIT);
}

}  // namespace

bool Outbox::flush(const Fd& socket) {
  while (!queue_.empty()) {
    const ssize_t count = send_from(socket, *queue_.front(), sent_);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return false;
    if (count > 0) sent_ += count;
    if (count < 0 || sent_ == sizeof(std::uint32_t) + queue_.front()->size()) {
      queue_.pop_front();
      sent_ = 0;
    }
  }
  return true;
}

}  // namespace rankwise::store
