#pragma once

#include <string>

#include "base/json_fields.h"
#include "checkpoint/vault/messages.h"
#include "net/channel.h"

namespace rankwise::checkpoint::vault {

inline constexpr std::size_t kMaxMessageBytes = 1 << 30;

/// One end of a connection to a vault. The ends take turns, so bare bytes can go between messages.
/// Failures throw Error, also those that the other end reports. Not thread-safe.
class Link {
 public:
  explicit Link(Channel channel);
  /// To this pod's vault.
  static Link local(const std::string& name);
  /// It is given up once that machine has acknowledged nothing for half a minute.
  static Link remote(const Session& session, int vault);

  template <class Request>
  Request::Reply ask(const Request& request) {
    send(request);
    return receive<typename Request::Reply>();
  }
  template <class Request>
  void send(const Request& request) {
    send_json(Json{{"request", Request::kName}}.set("body", write_json(request)));
  }
  template <class Reply>
  Reply receive() {
    Reply reply;
    read_json(receive_json()["body"], reply);
    return reply;
  }
  void reply(const auto& value) { send_json(Json(Json::Map()).set("body", write_json(value))); }
  /// With the exception that is being handled.
  void reply_with_error();

  Json receive_json();
  void send_bytes(storage::Bytes bytes);
  /// Returns their checksum.
  std::string receive_checked(storage::MutableBytes into);
  const Fd& socket() const { return channel_.socket(); }

 private:
  void send_json(const Json& message);

  Channel channel_;
  /// For errors.
  std::string name_ = "the other end";
};

}  // namespace rankwise::checkpoint::vault
