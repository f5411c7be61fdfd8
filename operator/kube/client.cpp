#include "kube/client.h"

#include <algorithm>
#include <charconv>

#include "base/strformat.h"
#include "base/text.h"
#include "kube/backoff.h"
#include "kube/framing.h"
#include "kube/session.h"

namespace rankwise::kube {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMaxRefusalBytes = std::size_t{256} << 10;
constexpr std::size_t kMaxLineBytes = std::size_t{1} << 20;
constexpr auto kLongestRetryWait = 10s;
constexpr const char* kPageSize = "500";

bool is_success(const ResponseHead& head) { return head.status >= 200 && head.status < 300; }

Json parse_answer(std::string_view text) {
  try {
    return parse_object(text);
  } catch (const ConfigError& error) {
    throw TransportError(strformat("the server's answer is {}", error.what()));
  }
}

std::chrono::seconds retry_after(const std::string& header) {
  int count = 0;
  std::from_chars(header.data(), header.data() + header.size(), count);
  return std::chrono::seconds(std::clamp(count, 0, 3600));
}

ApiError refusal_of(const ResponseHead& head, std::string_view body) {
  Json status;
  try {
    status = parse_object(body);
  } catch (const ConfigError&) {
    status = nullptr;  // A proxy's page, or plain text.
  }
  std::string message = text_at(status, "message");
  if (message.empty()) {
    message = strformat("HTTP {} {}", head.status, harmless_tail(body.substr(0, 200), 200));
  }
  return {head.status, text_at(status, "reason"), message, retry_after(head.retry_after)};
}

/// One try. Empty if it succeeded.
std::optional<ApiError> exchange(const Session& session, const Session::Access& access,
                                 Request& request, const LineHandler& on_bytes,
                                 const std::stop_token& stop) {
  if (!access.token.empty()) request.headers["Authorization"] = "Bearer " + access.token;
  std::string refusal;
  const auto sink = [&](const ResponseHead& head, std::string_view bytes) {
    if (is_success(head)) return on_bytes(bytes);
    if (refusal.size() + bytes.size() > kMaxRefusalBytes) throw refusal_of(head, refusal);
    refusal += bytes;
  };
  try {
    const ResponseHead head = access.transport->send(request, sink, stop);
    return is_success(head) ? std::nullopt : std::optional(refusal_of(head, refusal));
  } catch (const Stopped&) {
    throw;
  } catch (const TransportError& error) {
    throw TransportError(
        strformat("no answer from {}: {}", session.config().endpoint.server, error.what()));
  }
}

}  // namespace

Client::Client(ClusterConfig config, ClientOptions options)
    : session_(std::make_shared<Session>(std::move(config), std::move(options))),
      timeout_(session_->options().timeout) {}

Client Client::with_stop(std::stop_token stop) const {
  Client copy = *this;
  copy.stop_ = std::move(stop);
  return copy;
}

Client Client::urgent(std::chrono::seconds timeout) const {
  Client copy = *this;
  copy.timeout_ = timeout;
  copy.urgent_ = true;
  return copy;
}

Client Client::briefly() const {
  Client copy = *this;
  copy.is_brief_ = true;
  return copy;
}

const std::string& Client::default_namespace() const {
  return session_->config().default_namespace;
}

Json Client::get(const Target& object) const { return call("GET", url_path(object), nullptr); }

Json Client::find(const Target& object) const {
  try {
    return get(object);
  } catch (const ApiError& error) {
    if (error.is_not_found()) return nullptr;
    throw;
  }
}

Json Client::create(const Target& collection, const Json& object, const Query& query) const {
  return call("POST", url_path(collection, query), object);
}

Json Client::create_briefly(const Target& collection, std::string object) const {
  Request request{.method = "POST", .path = url_path(collection), .idle_timeout = timeout_};
  request.body = std::move(object);
  request.headers["Content-Type"] = "application/json";
  return briefly().call(std::move(request));
}

Json Client::replace(const Target& target, const Json& object) const {
  return call("PUT", url_path(target), object);
}

Json Client::patch(const Target& target, const Json& merge_patch) const {
  return call("PATCH", url_path(target), merge_patch, "application/merge-patch+json");
}

Json Client::remove(const Target& object, const DeleteOptions& options) const {
  if (object.name.empty()) throw ConfigError("a delete without a name would take the collection");
  Json body{{"propagationPolicy", options.propagation}};
  Json preconditions = Json::Map();
  if (!options.uid.empty()) preconditions.set("uid", options.uid);
  if (!options.resource_version.empty())
    preconditions.set("resourceVersion", options.resource_version);
  if (!preconditions.map().empty()) body.set("preconditions", preconditions);
  if (options.grace_period_seconds) body.set("gracePeriodSeconds", *options.grace_period_seconds);
  try {
    return call("DELETE", url_path(object), body);
  } catch (const ApiError& error) {
    const bool is_successor =
        error.is_conflict() && std::string_view(error.what()).find("UID") != std::string::npos;
    if (error.is_not_found() || is_successor) return nullptr;
    throw;
  }
}

std::string Client::list(const Target& collection, const Selector& selector,
                         const ObjectHandler& each) const {
  for (std::string next;;) {
    ListSplitter page([&](std::string_view item) { each(parse_answer(item)); });
    const Query query{{"labelSelector", selector.labels},
                      {"fieldSelector", selector.fields},
                      {"limit", kPageSize},
                      {"continue", next}};
    send({.path = url_path(collection, query), .idle_timeout = timeout_},
         [&](std::string_view bytes) { page.feed(bytes); });
    const Json envelope = parse_answer(page.envelope());
    if (!envelope.is_map() || !envelope.contains("items")) {
      throw TransportError("the server's answer is not a list");
    }
    next = text_at(envelope, "metadata", "continue");
    if (next.empty()) return text_at(envelope, "metadata", "resourceVersion");
  }
}

void Client::watch(const Target& collection, const WatchOptions& options,
                   const WatchHandler& each) const {
  LineSplitter events(kMaxObjectBytes, [&](std::string_view line) {
    if (line.empty()) return;
    const Json event = parse_answer(line);
    const Json& object = member(event, "object");
    const std::string type = text_at(event, "type");
    if (type != "ERROR") return each(type, object);
    const Json& code = member(object, "code");
    const Json& wait = member(object, "details", "retryAfterSeconds");
    throw refusal_of({code.is_integer() ? code.as<int>() : 500, wait.dump()}, object.dump());
  });
  const Query query{{"watch", "true"},
                    {"allowWatchBookmarks", "true"},
                    {"labelSelector", options.selector.labels},
                    {"fieldSelector", options.selector.fields},
                    {"resourceVersion", options.resource_version},
                    {"timeoutSeconds", std::to_string(options.timeout.count())}};
  const auto margin = std::min<std::chrono::seconds>(options.timeout, 15s);
  send({.path = url_path(collection, query), .idle_timeout = options.timeout + margin},
       [&](std::string_view bytes) { events.feed(bytes); });
  if (!events.rest().empty()) throw TransportError("the watch ended in the middle of an event");
}

void Client::read_lines(const Target& target, const Query& query, std::chrono::seconds idle_timeout,
                        const LineHandler& each) const {
  LineSplitter lines(kMaxLineBytes, each);
  send({.path = url_path(target, query), .idle_timeout = idle_timeout},
       [&](std::string_view bytes) { lines.feed(bytes); });
  if (!lines.rest().empty()) each(lines.rest());
}

Json Client::call(const char* method, std::string path, const Json& body,
                  const char* content_type) const {
  Request request{.method = method, .path = std::move(path), .idle_timeout = timeout_};
  if (!body.is_null()) {
    request.body = body.dump();
    request.headers["Content-Type"] = content_type;
  }
  return call(std::move(request));
}

Json Client::call(Request request) const {
  std::string answer;
  send(std::move(request), [&](std::string_view bytes) { append_bounded(answer, bytes); });
  return parse_answer(answer);
}

void Client::send(Request request, const LineHandler& on_bytes) const {
  request.headers["Accept"] =
      is_brief_ ? "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1, application/json"
                : "application/json, */*";
  request.headers["User-Agent"] = session_->options().user_agent;
  if (const std::string& user = session_->config().impersonate; !user.empty()) {
    request.headers["Impersonate-User"] = user;
  }
  int retries = urgent_ ? 0 : session_->options().retries;
  for (bool renewed = false;;) {
    if (!urgent_) session_->wait_for_turn(stop_);
    const Session::Access access = session_->access();
    const auto refusal = exchange(*session_, access, request, on_bytes, stop_);
    if (!refusal) return;
    if (refusal->code() == 401 && !std::exchange(renewed, true) && session_->renew(access))
      continue;
    const auto wait = refusal->retry_after();
    const bool is_passing = refusal->code() == 429 || refusal->code() >= 500;
    if (!is_passing || wait == 0s || wait > kLongestRetryWait || retries-- <= 0) {
      throw ApiError(*refusal);
    }
    if (!pause(wait, stop_)) throw Stopped();
  }
}

}  // namespace rankwise::kube
