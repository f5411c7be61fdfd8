#include "checkpoint/vault/link.h"

#include <sys/socket.h>

#include "base/errors.h"
#include "base/strformat.h"
#include "checkpoint/format/checksum.h"
#include "net/socket.h"
#include "net/tcp_state.h"

namespace rankwise::checkpoint::vault {
namespace {

using namespace std::chrono_literals;

constexpr auto kConnectTimeout = 4s;
constexpr auto kSilenceLimit = 30s;

template <class Bytes, class Move>
void move_all(const Fd& socket, short event, Bytes bytes, Move move, const std::string& name) {
  while (!bytes.empty()) {
    const ssize_t count =
        move(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (count > 0) {
      bytes = bytes.subspan(count);
    } else if (count < 0 && (errno == EAGAIN || errno == EINTR)) {
      wait_for(socket.get(), event, kNoDeadline);
    } else {
      throw PeerError(name + " was lost in the middle of a snapshot");
    }
  }
}

}  // namespace

Link::Link(Channel channel) : channel_(std::move(channel)) {
  channel_.set_max_message_bytes(kMaxMessageBytes);
}

Link Link::local(const std::string& name) {
  Link link(Channel(connect_local(name), kMaxMessageBytes));
  link.name_ = "the process that holds this node's snapshots";
  link.send_json(Json::Map());
  return link;
}

Link Link::remote(const Session& session, int vault) {
  const Address& address = session.address_of(vault);
  const std::string name = "the process that holds the snapshots of " +
                           (session.is_former(vault) ? "the former member at " + address.host
                                                     : strformat("node {}", vault));
  Fd socket;
  try {
    socket = connect_tcp(address.host, address.port, deadline_after(kConnectTimeout));
  } catch (const Error& error) {
    throw PeerError(strformat("cannot reach {}: {}", name, error.what()));
  }
  give_up_after_silence(socket, kSilenceLimit);
  Link link(Channel(std::move(socket), kMaxMessageBytes));
  link.name_ = name;
  link.send_json({{"secret", address.secret},
                  {"session", session.is_former(vault) ? kLaterSession : session.id}});
  link.receive_json();
  return link;
}

void Link::reply_with_error() {
  try {
    throw;
  } catch (const ConfigError& error) {
    send_json({{"error", error.what()}, {"kind", "config"}});
  } catch (const PeerError& error) {
    send_json({{"error", error.what()}, {"kind", "peer"}});
  } catch (const std::exception& error) {
    send_json({{"error", error.what()}});
  }
}

void Link::send_json(const Json& message) try {
  channel_.send(message.dump());
} catch (const PeerError& error) {
  throw PeerError(strformat("{} was lost: {}", name_, error.what()));
}

Json Link::receive_json() {
  Json message;
  try {
    message = Json::parse(channel_.receive());
  } catch (const PeerError& error) {
    throw PeerError(strformat("{} was lost: {}", name_, error.what()));
  }
  if (!message.contains("error")) return message;
  const auto text = message.get<std::string>("error");
  if (message.get("kind", "") == "config") throw ConfigError(text);
  if (message.get("kind", "") == "peer") throw PeerError(text);
  throw Error(text);
}

void Link::send_bytes(storage::Bytes bytes) { move_all(socket(), POLLOUT, bytes, ::send, name_); }

std::string Link::receive_checked(storage::MutableBytes into) {
  constexpr std::size_t kFitsTheCache = 256 << 10;
  Checksum checksum;
  for (std::size_t done = 0; done < into.size(); done += kFitsTheCache) {
    const storage::MutableBytes stretch =
        into.subspan(done, std::min(kFitsTheCache, into.size() - done));
    move_all(socket(), POLLIN, stretch, ::recv, name_);
    checksum.add(stretch);
  }
  return checksum.text();
}

}  // namespace rankwise::checkpoint::vault
