#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

namespace rankwise::kube {

/// Where a server is, and how each side proves itself. Certificates and keys are PEM text.
struct Endpoint {
  /// `https://host[:port][/prefix]` or `http://...`, without a trailing slash.
  std::string server;
  /// The only roots that are trusted. Empty means the system's.
  std::string certificate_authority;
  /// The name that the server's certificate must carry, if not the URL's host.
  std::string tls_server_name;
  bool insecure_skip_tls_verify = false;
  std::string client_certificate;
  std::string client_key;
  /// An HTTP proxy to tunnel through. Empty means none; the environment is not consulted.
  std::string proxy_url;
};

struct Request {
  std::string method = "GET";
  /// Already escaped, with its query.
  std::string path;
  std::map<std::string, std::string> headers;
  std::string body;
  /// The longest silence that is tolerated, from connecting to the last byte.
  std::chrono::seconds idle_timeout{30};
};

struct ResponseHead {
  int status = 0;
  /// The Retry-After header, or empty.
  std::string retry_after;
};

/// Receives each piece of a body as it arrives, on the calling thread. It may throw.
using BodySink = std::function<void(const ResponseHead&, std::string_view)>;

/// HTTP/1.1 to one server over kept-alive connections. Follows no redirect. Thread-safe.
class Transport {
 public:
  virtual ~Transport() = default;
  /// Returns when the body has ended. Throws TransportError if it does not, or Stopped.
  virtual ResponseHead send(const Request& request, const BodySink& sink,
                            const std::stop_token& stop) = 0;
};

using TransportFactory = std::function<std::unique_ptr<Transport>(const Endpoint&)>;

/// The back end that RANKWISE_HTTP selected, and its name.
std::unique_ptr<Transport> make_transport(const Endpoint& endpoint);
std::string_view transport_name();

/// Each back end is a library of its own, so that tests can link both.
std::unique_ptr<Transport> make_cpprest_transport(const Endpoint& endpoint);
std::unique_ptr<Transport> make_curl_transport(const Endpoint& endpoint);

}  // namespace rankwise::kube
