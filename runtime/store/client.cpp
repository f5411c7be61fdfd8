#include "store/client.h"

#include <algorithm>

#include "base/log.h"
#include "net/codec.h"
#include "state/heartbeat.h"

namespace rankwise::store {
namespace {

using namespace std::chrono_literals;

// How long a store that is alive may take to answer at once.
constexpr auto kTimeToAnswer = 5s;

/// Tells the agent that this rank is not the root cause.
template <class Thrown = PeerError>
[[noreturn]] void blame_peer(const std::string& message) {
  heartbeat::send_peer_failed();
  throw Thrown(message);
}

[[noreturn]] void throw_host_lost(const Call& call, const PeerError& cause) {
  blame_peer(strformat("{} cannot finish: rank 0 has exited or cannot be reached ({})", call.name,
                       cause.what()));
}

std::string body_or_throw(const Reply& reply) {
  std::string body(reply.body);
  if (reply.status == Status::peer_failed) blame_peer(body);
  if (reply.status == Status::timed_out) blame_peer<TimeoutError>(body);
  if (reply.status == Status::misused) throw Error(body);
  return body;
}

}  // namespace

Client Client::connect(const Endpoint& endpoint, const Credentials& credentials,
                       Deadline deadline) {
  const Clock::duration longest_pause = endpoint.is_local() ? 20ms : 200ms;
  Deadline time_to_mention = Clock::now() + 60s;
  for (Clock::duration pause = 1ms;; pause = std::min(pause * 3 / 2, longest_pause)) {
    Admission admission{Admission::Answer::later};
    try {
      Channel channel(endpoint.connect(std::min(deadline, Clock::now() + kTimeToAnswer)),
                      kMaxHandshakeBytes);
      channel.send(encode(credentials), deadline);
      admission = decode_admission(channel.receive(deadline));
      if (admission.answer == Admission::Answer::welcome) return Client(std::move(channel));
    } catch (const Error& error) {
      admission.reason = error.what();
    }
    if (admission.answer != Admission::Answer::later) {
      throw ConfigError(strformat("the store at {} refused rank {}: {}", endpoint.describe(),
                                  credentials.rank, admission.reason));
    }
    const std::string problem = strformat("rank 0 did not arrive: no store at {} ({})",
                                          endpoint.describe(), admission.reason);
    if (Clock::now() + pause >= deadline) throw TimeoutError("timed out; " + problem);
    if (Clock::now() >= time_to_mention) {
      log_warning("still waiting; {}", problem);
      time_to_mention = kNoDeadline;
    }
    sleep_until(Clock::now() + pause);
  }
}

Client::Client(Channel channel) : channel_(std::move(channel)) {
  channel_.set_max_message_bytes(kMaxMessageBytes);
}

std::string Client::pick(const Call& call) { return run(Verb::pick, call); }

std::vector<std::string> Client::gather(const Call& call) {
  const std::string body = run(Verb::gather, call);
  std::vector<std::string> values;
  for (Decoder decoder(body); !decoder.empty();) values.push_back(decoder.read<std::string>());
  return values;
}

std::string Client::deal(Call call, const std::vector<std::string>& values) {
  std::string packed;
  for (const std::string& value : values) pack_into(packed, value);
  call.value = packed;
  return run(Verb::deal, call);
}

void Client::fail(const Call& call) {
  const RoundId round = send(Verb::fail, call);
  // The answer only shows that the store has the error, so that this process may now exit.
  const Deadline deadline = Clock::now() + kTimeToAnswer;
  while (const std::optional<std::string> message = next_message(call, deadline)) {
    if (decode_reply(*message).round == round) return;
  }
}

void Client::say_working() {
  if (channel_.flush()) channel_.post(encode(Request{Verb::working}));
}

std::string Client::run(Verb verb, const Call& call) {
  return await_answer(send(verb, call), call);
}

RoundId Client::send(Verb verb, const Call& call) {
  if (call.value.size() > kMaxValueBytes) {
    throw ConfigError(strformat("{} takes at most {} bytes, got {}", call.name, kMaxValueBytes,
                                call.value.size()));
  }
  const Request request{verb,
                        {call.members, next_sequence_[call.members]++},
                        call.name,
                        call.value,
                        call.wants_result};
  try {
    channel_.post(encode(request));
  } catch (const PeerError& error) {
    throw_host_lost(call, error);
  }
  return request.round;
}

std::string Client::await_answer(const RoundId& round, const Call& call) {
  Deadline deadline = deadline_after(call.timeout);
  for (bool gave_up = false;;) {
    if (const std::optional<std::string> message = next_message(call, deadline)) {
      const Reply reply = decode_reply(*message);
      if (reply.round != round) continue;  // for a call that was interrupted
      if (reply.status != Status::keep_waiting) return body_or_throw(reply);
      heartbeat::send_heartbeat();
      if (!gave_up) deadline = deadline_after(call.timeout);
    } else if (gave_up) {
      blame_peer<TimeoutError>(strformat("{} timed out: rank 0 does not answer", call.name));
    } else {
      // Only the store knows who is missing.
      gave_up = true;
      deadline = Clock::now() + kTimeToAnswer;
      try {
        channel_.post(encode(Request{Verb::give_up, round}));
      } catch (const PeerError& error) {
        throw_host_lost(call, error);
      }
    }
  }
}

std::optional<std::string> Client::next_message(const Call& call, Deadline deadline) {
  try {
    while (true) {
      if (std::optional<std::string> message = channel_.try_receive()) return message;
      const short events = channel_.flush() ? POLLIN : POLLIN | POLLOUT;
      if (!wait_for(socket().get(), events, deadline)) return std::nullopt;
    }
  } catch (const PeerError& error) {
    throw_host_lost(call, error);
  }
}

}  // namespace rankwise::store
