#include "net/descriptor_passing.h"

#include <sys/socket.h>

#include <array>
#include <cstring>

#include "base/errors.h"

namespace rankwise {
namespace {

struct alignas(cmsghdr) Control {
  std::array<char, CMSG_SPACE(kMaxPassedDescriptors * sizeof(int))> bytes{};
};

}  // namespace

bool send_parcel(const Fd& socket, std::string_view bytes, const std::vector<int>& descriptors) {
  if (descriptors.size() > kMaxPassedDescriptors) throw Error("too many descriptors in a message");
  iovec data{const_cast<char*>(bytes.data()), bytes.size()};
  msghdr message{.msg_iov = &data, .msg_iovlen = 1};
  Control control;
  if (const std::size_t size = descriptors.size() * sizeof(int)) {
    message.msg_control = &control;
    message.msg_controllen = CMSG_SPACE(size);
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    header->cmsg_len = CMSG_LEN(size);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(header), descriptors.data(), size);
  }
  if (TEMP_FAILURE_RETRY(::sendmsg(socket.get(), &message, MSG_NOSIGNAL)) >= 0) return true;
  if (errno != EAGAIN) throw_errno("cannot send to a local socket");
  return false;
}

std::optional<Parcel> receive_parcel(const Fd& socket, std::size_t max_bytes) {
  Parcel parcel{.bytes = std::string(max_bytes, '\0')};
  iovec data{parcel.bytes.data(), max_bytes};
  Control control;
  msghdr message{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
  const ssize_t count = ::recvmsg(socket.get(), &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (count < 0) return errno == EAGAIN ? std::nullopt : std::optional(Parcel{});
  parcel.bytes.resize(count);
  const cmsghdr* header = CMSG_FIRSTHDR(&message);
  if (header == nullptr || header->cmsg_type != SCM_RIGHTS) return parcel;
  std::vector<int> numbers((header->cmsg_len - CMSG_LEN(0)) / sizeof(int));
  std::memcpy(numbers.data(), CMSG_DATA(header), numbers.size() * sizeof(int));
  for (const int number : numbers) parcel.descriptors.emplace_back(number);
  return parcel;
}

}  // namespace rankwise
