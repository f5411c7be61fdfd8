#include "net/channel.h"

#include <sys/socket.h>

#include <array>
#include <bit>
#include <cstring>
#include <limits>

#include "base/errors.h"
#include "base/strformat.h"

namespace rankwise {
namespace {

using Length = std::uint32_t;
static_assert(std::endian::native == std::endian::little);

// One huge message must not pin its memory for good.
void release_if_drained(std::string& buffer) {
  constexpr std::size_t kKeptBytes = 4 << 20;
  if (buffer.empty() && buffer.capacity() > kKeptBytes) buffer.shrink_to_fit();
}

[[noreturn]] void throw_lost(int code) {
  throw PeerError(SystemError("the connection was lost", code).what());
}

}  // namespace

Channel::Channel(Fd socket, std::size_t max_message_bytes)
    : socket_(std::move(socket)), max_message_bytes_(max_message_bytes) {}

void Channel::send(std::string_view message, Deadline deadline) {
  post(message);
  while (!flush()) {
    if (!wait_for(socket_.get(), POLLOUT, deadline)) throw TimeoutError("the peer is not reading");
  }
}

std::string Channel::receive(Deadline deadline) {
  while (true) {
    if (std::optional<std::string> message = try_receive()) return std::move(*message);
    if (!wait_for(socket_.get(), POLLIN, deadline)) throw TimeoutError("the peer did not answer");
  }
}

void Channel::post(std::string_view message) {
  if (message.size() > std::numeric_limits<Length>::max()) {
    throw ConfigError(strformat("a message of {} bytes is over the 4 GiB limit", message.size()));
  }
  const auto length = static_cast<Length>(message.size());
  outgoing_.append(reinterpret_cast<const char*>(&length), sizeof length).append(message);
  flush();
}

bool Channel::flush() {
  while (unsent_bytes() > 0) {
    const ssize_t count = ::send(socket_.get(), outgoing_.data() + sent_, unsent_bytes(),
                                 MSG_NOSIGNAL | MSG_DONTWAIT);
    if (count < 0 && errno == EAGAIN) return false;
    if (count < 0 && errno != EINTR) throw_lost(errno);
    if (count > 0) sent_ += count;
  }
  outgoing_.clear();
  release_if_drained(outgoing_);
  sent_ = 0;
  return true;
}

std::optional<std::string> Channel::try_receive() {
  while (true) {
    if (std::optional<std::string> message = take_message()) return message;
    std::array<char, 32768> buffer;
    const ssize_t count = ::recv(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (count == 0) throw PeerError("the connection was closed");
    if (count < 0 && errno == EAGAIN) return std::nullopt;
    if (count < 0 && errno != EINTR) throw_lost(errno);
    if (count > 0) incoming_.append(buffer.data(), count);
  }
}

std::optional<std::string> Channel::take_message() {
  Length length = 0;
  if (incoming_.size() < sizeof length) return std::nullopt;
  std::memcpy(&length, incoming_.data(), sizeof length);
  if (length > max_message_bytes_) {
    throw PeerError(
        strformat("a message of {} bytes is over the limit of {}", length, max_message_bytes_));
  }
  if (incoming_.size() - sizeof length < length) return std::nullopt;
  std::string message = incoming_.substr(sizeof length, length);
  incoming_.erase(0, sizeof length + length);
  release_if_drained(incoming_);
  return message;
}

}  // namespace rankwise
