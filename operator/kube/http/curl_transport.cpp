#include <curl/curl.h>

#include <array>
#include <exception>
#include <mutex>
#include <vector>

#include "base/wait.h"
#include "kube/errors.h"
#include "kube/http/url.h"
#include "kube/transport.h"

namespace rankwise::kube {
namespace {

constexpr std::size_t kMaxIdleConnections = 32;

using StringList = std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)>;

StringList make_list(const std::vector<std::string>& lines) {
  curl_slist* list = nullptr;
  for (const std::string& line : lines) list = curl_slist_append(list, line.c_str());
  return {list, curl_slist_free_all};
}

/// One kept-alive connection. It runs in a multi handle because only that can be woken at once.
class Connection {
 public:
  Connection(const Endpoint& endpoint, const Url& url) : base_(url.origin() + url.prefix) {
    if (!multi_ || !easy_) throw TransportError("cannot start libcurl");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
    set(CURLOPT_PROXY, endpoint.proxy_url.c_str());
    set(CURLOPT_NOPROXY, "");
    set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    set(CURLOPT_ERRORBUFFER, error_.data());
    set(CURLOPT_HEADERFUNCTION, &on_header);
    set(CURLOPT_HEADERDATA, this);
    set(CURLOPT_WRITEFUNCTION, &on_body);
    set(CURLOPT_WRITEDATA, this);
    set_up_tls(endpoint);
    if (endpoint.tls_server_name.empty()) return;
    // libcurl verifies the URL's host, so the URL takes the name and the route takes the address.
    route_ = make_list({strformat("::{}:{}", url.host, url.port)});
    set(CURLOPT_CONNECT_TO, route_.get());
    base_ = strformat("{}://{}:{}{}", url.scheme, endpoint.tls_server_name, url.port, url.prefix);
  }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() { curl_multi_remove_handle(multi_.get(), easy_.get()); }

  /// After an exception the connection must not be used again.
  ResponseHead send(const Request& request, const BodySink& sink, const std::stop_token& stop) {
    prepare(request);
    sink_ = &sink;
    head_ = {};
    curl_multi_add_handle(multi_.get(), easy_.get());
    const CURLcode result = run(request.idle_timeout, stop);
    curl_multi_remove_handle(multi_.get(), easy_.get());
    if (sink_failure_) std::rethrow_exception(sink_failure_);
    if (result == CURLE_OK) return head_;
    const char* detail = error_[0] != '\0' ? error_.data() : curl_easy_strerror(result);
    if (result != CURLE_PEER_FAILED_VERIFICATION) throw TransportError(detail);
    throw TransportError(strformat("its certificate was refused: {}", detail));
  }

 private:
  template <class Value>
  void set(CURLoption option, Value value) {
    if (const CURLcode result = curl_easy_setopt(easy_.get(), option, value); result != CURLE_OK) {
      throw ConfigError(strformat("libcurl refuses option {}: {}", static_cast<int>(option),
                                  curl_easy_strerror(result)));
    }
  }

  void set_pem(CURLoption option, std::string pem) {
    curl_blob blob{pem.data(), pem.size(), CURL_BLOB_COPY};
    if (!pem.empty()) set(option, &blob);
  }

  void set_up_tls(const Endpoint& endpoint) {
    set(CURLOPT_SSLVERSION, long{CURL_SSLVERSION_TLSv1_2});
    set(CURLOPT_SSL_VERIFYPEER, endpoint.insecure_skip_tls_verify ? 0L : 1L);
    set(CURLOPT_SSL_VERIFYHOST, endpoint.insecure_skip_tls_verify ? 0L : 2L);
    if (!endpoint.certificate_authority.empty()) {
      set(CURLOPT_CAINFO, nullptr);
      set(CURLOPT_CAPATH, nullptr);
    }
    set_pem(CURLOPT_CAINFO_BLOB, endpoint.certificate_authority);
    set_pem(CURLOPT_SSLCERT_BLOB, endpoint.client_certificate);
    set_pem(CURLOPT_SSLKEY_BLOB, endpoint.client_key);
  }

  void prepare(const Request& request) {
    std::vector<std::string> lines{"Expect:"};
    for (const auto& [name, value] : request.headers) {
      lines.push_back(strformat("{}: {}", name, value));
    }
    headers_ = make_list(lines);
    set(CURLOPT_HTTPHEADER, headers_.get());
    set(CURLOPT_URL, (base_ + request.path).c_str());
    set(CURLOPT_CUSTOMREQUEST, request.method.c_str());
    if (request.body.empty()) return set(CURLOPT_HTTPGET, 1L);
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
    set(CURLOPT_POSTFIELDS, request.body.data());
  }

  CURLcode run(std::chrono::seconds idle_timeout, const std::stop_token& stop) {
    const std::stop_callback wake(stop, [&] { curl_multi_wakeup(multi_.get()); });
    last_heard_ = Clock::now();
    while (!stop.stop_requested()) {
      int count = 0;
      const CURLMcode result = curl_multi_perform(multi_.get(), &count);
      if (result != CURLM_OK) throw TransportError(curl_multi_strerror(result));
      if (const CURLMsg* done = curl_multi_info_read(multi_.get(), &count))
        return done->data.result;
      const auto left =
          std::chrono::ceil<std::chrono::milliseconds>(last_heard_ + idle_timeout - Clock::now());
      if (left.count() <= 0) throw TransportError("timed out");
      curl_multi_poll(multi_.get(), nullptr, 0, static_cast<int>(left.count()), nullptr);
    }
    throw Stopped();
  }

  static std::size_t on_header(char* bytes, std::size_t, std::size_t count, Connection* self) {
    constexpr std::string_view name = "retry-after:";
    std::string_view line(bytes, count);
    long status = 0;
    curl_easy_getinfo(self->easy_.get(), CURLINFO_RESPONSE_CODE, &status);
    self->head_.status = static_cast<int>(status);
    self->last_heard_ = Clock::now();
    if (count > name.size() && curl_strnequal(bytes, name.data(), name.size()) != 0) {
      line.remove_prefix(std::min(line.find_first_not_of(" \t", name.size()), count));
      self->head_.retry_after = line.substr(0, line.find_last_not_of(" \r\n") + 1);
    }
    return count;
  }

  static std::size_t on_body(char* bytes, std::size_t, std::size_t count, Connection* self) {
    try {
      (*self->sink_)(self->head_, {bytes, count});
    } catch (...) {
      self->sink_failure_ = std::current_exception();  // It must not unwind through C.
      return 0;
    }
    self->last_heard_ = Clock::now();
    return count;
  }

  std::string base_;
  StringList route_ = make_list({});
  StringList headers_ = make_list({});
  std::array<char, CURL_ERROR_SIZE> error_{};
  const BodySink* sink_ = nullptr;
  std::exception_ptr sink_failure_;
  ResponseHead head_;
  Deadline last_heard_;
  std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi_{curl_multi_init(),
                                                               curl_multi_cleanup};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> easy_{curl_easy_init(), curl_easy_cleanup};
};

class CurlTransport final : public Transport {
 public:
  explicit CurlTransport(const Endpoint& endpoint)
      : endpoint_(endpoint), url_(Url::parse(endpoint.server)) {}

  ResponseHead send(const Request& request, const BodySink& sink,
                    const std::stop_token& stop) override {
    auto connection = take_connection();
    ResponseHead head = connection->send(request, sink, stop);
    const std::lock_guard lock(mutex_);
    if (idle_.size() < kMaxIdleConnections) idle_.push_back(std::move(connection));
    return head;
  }

 private:
  std::unique_ptr<Connection> take_connection() {
    const std::lock_guard lock(mutex_);
    if (idle_.empty()) return std::make_unique<Connection>(endpoint_, url_);
    auto connection = std::move(idle_.back());
    idle_.pop_back();
    return connection;
  }

  Endpoint endpoint_;
  Url url_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Connection>> idle_;
};

}  // namespace

std::unique_ptr<Transport> make_curl_transport(const Endpoint& endpoint) {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (started != CURLE_OK) throw TransportError(curl_easy_strerror(started));
  return std::make_unique<CurlTransport>(endpoint);
}

}  // namespace rankwise::kube
