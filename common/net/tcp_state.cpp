#include "net/tcp_state.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <string_view>

namespace rankwise {
namespace {

std::string address_by(int (*ask)(int, sockaddr*, socklen_t*), const Fd& socket) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  std::array<char, NI_MAXHOST> text{};
  if (ask(socket.get(), address, &size) != 0 || storage.ss_family == AF_UNIX) return "";
  ::getnameinfo(address, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  const std::string_view numeric(text.data());
  constexpr std::string_view kMappedIpv4 = "::ffff:";
  return std::string(numeric.substr(numeric.starts_with(kMappedIpv4) ? kMappedIpv4.size() : 0));
}

}  // namespace

std::string local_address(const Fd& socket) { return address_by(::getsockname, socket); }
std::string peer_address(const Fd& socket) { return address_by(::getpeername, socket); }

void keep_probing(const Fd& socket) {
  const auto set = [&](int level, int name, int value) {
    ::setsockopt(socket.get(), level, name, &value, sizeof value);
  };
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 1);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 1);
  set(IPPROTO_TCP, TCP_KEEPCNT, 127);  // the most that Linux takes
}

void give_up_after_silence(const Fd& socket, std::chrono::milliseconds limit) {
  keep_probing(socket);
  const auto value = static_cast<unsigned>(limit.count());
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_USER_TIMEOUT, &value, sizeof value);
}

std::chrono::duration<double> peer_silence(const Fd& socket) {
  tcp_info info{};
  socklen_t size = sizeof info;
  ::getsockopt(socket.get(), IPPROTO_TCP, TCP_INFO, &info, &size);
  return std::chrono::milliseconds(std::min(info.tcpi_last_ack_recv, info.tcpi_last_data_recv));
}

}  // namespace rankwise
