#include <cpprest/http_client.h>
#include <pplx/threadpool.h>

#include <condition_variable>
#include <mutex>
#include <optional>
#include <vector>

#include "kube/errors.h"
#include "kube/http/tls.h"
#include "kube/http/url.h"
#include "kube/transport.h"

namespace rankwise::kube {
namespace {

namespace http = web::http;
using Buffer = Concurrency::streams::details::streambuf_state_manager<std::uint8_t>;

// The pool only moves bytes; callers parse on their own threads. Its default is 40.
constexpr std::size_t kPoolThreads = 2;
constexpr std::size_t kMaxUnreadBytes = std::size_t{128} << 10;

/// Carries one response from the pool to the caller. cpprestsdk's own buffer grows without bound
/// behind a slow reader; this one makes the connection wait.
class Exchange final : public Buffer {
 public:
  Exchange() : Buffer(std::ios_base::out) {}

  void begin(ResponseHead head) {
    const std::lock_guard lock(mutex_);
    head_ = std::move(head);
    changed_.notify_one();
  }

  void finish(std::string failure) {
    const std::lock_guard lock(mutex_);
    failure_ = std::move(failure);
    changed_.notify_one();
  }

  ResponseHead deliver(const BodySink& sink, const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, stop, [&] { return failure_ || (head_ && !unread_.empty()); });
      if (stop.stop_requested()) throw Stopped();
      if (!head_ || unread_.empty()) break;
      const std::string piece = std::exchange(unread_, {});
      resume_writer();
      lock.unlock();
      sink(*head_, piece);
      lock.lock();
    }
    if (!failure_->empty()) throw TransportError(*failure_);
    return *head_;
  }

  void abandon() {
    const std::lock_guard lock(mutex_);
    abandoned_ = true;
    resume_writer();
  }

 private:
  void resume_writer() {
    if (waiting_bytes_ > 0) std::exchange(room_, {}).set(std::exchange(waiting_bytes_, 0));
  }

  pplx::task<std::size_t> _putn(const std::uint8_t* bytes, std::size_t count) override {
    const std::lock_guard lock(mutex_);
    if (!abandoned_) unread_.append(reinterpret_cast<const char*>(bytes), count);
    changed_.notify_one();
    if (abandoned_ || unread_.size() < kMaxUnreadBytes) return pplx::task_from_result(count);
    waiting_bytes_ = count;
    return pplx::create_task(room_);
  }

  // The rest of the interface is for reading and seeking, which the client never asks of it.
  static pplx::task<int_type> end() { return pplx::task_from_result(traits::eof()); }
  bool can_seek() const override { return false; }
  bool has_size() const override { return false; }
  utility::size64_t size() const override { return 0; }
  std::size_t buffer_size(std::ios_base::openmode) const override { return 0; }
  void set_buffer_size(std::size_t, std::ios_base::openmode) override {}
  std::size_t in_avail() const override { return 0; }
  pos_type getpos(std::ios_base::openmode) const override { return -1; }
  pos_type seekpos(pos_type, std::ios_base::openmode) override { return -1; }
  pos_type seekoff(off_type, std::ios_base::seekdir, std::ios_base::openmode) override {
    return -1;
  }
  bool acquire(std::uint8_t*&, std::size_t&) override { return false; }
  void release(std::uint8_t*, std::size_t) override {}
  std::uint8_t* _alloc(std::size_t) override { return nullptr; }
  void _commit(std::size_t) override {}
  pplx::task<bool> _sync() override { return pplx::task_from_result(true); }
  pplx::task<int_type> _putc(std::uint8_t) override { return end(); }
  pplx::task<int_type> _bumpc() override { return end(); }
  pplx::task<int_type> _getc() override { return end(); }
  pplx::task<int_type> _nextc() override { return end(); }
  pplx::task<int_type> _ungetc() override { return end(); }
  int_type _sbumpc() override { return traits::eof(); }
  int_type _sgetc() override { return traits::eof(); }
  std::size_t _scopy(std::uint8_t*, std::size_t) override { return 0; }
  pplx::task<std::size_t> _getn(std::uint8_t*, std::size_t) override {
    return pplx::task_from_result<std::size_t>(0);
  }

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::optional<ResponseHead> head_;
  std::string unread_;
  /// Set when the response has ended; empty if it ended well.
  std::optional<std::string> failure_;
  pplx::task_completion_event<std::size_t> room_;
  std::size_t waiting_bytes_ = 0;
  bool abandoned_ = false;
};

std::string failure_of(const pplx::task<http::http_response>& outcome, const TlsSettings& tls) {
  try {
    outcome.wait();
    return "";
  } catch (const http::http_exception& error) {
    if (error.error_code() == std::errc::timed_out) return "timed out";
    const std::string refusal = tls.verification_failure();
    if (refusal.empty() || std::string_view(error.what()).find("handshake") == std::string::npos) {
      return error.what();
    }
    return "its certificate was refused: " + refusal;
  } catch (const std::exception& error) {
    return strformat("the exchange failed: {}", error.what());
  }
}

web::web_proxy proxy_at(const Url& url) {
  web::web_proxy proxy{web::uri(url.origin())};
  if (url.credentials.empty()) return proxy;
  const auto colon = std::min(url.credentials.find(':'), url.credentials.size());
  const auto password = url.credentials.substr(std::min(colon + 1, url.credentials.size()));
  proxy.set_credentials(
      {web::uri::decode(url.credentials.substr(0, colon)), web::uri::decode(password)});
  return proxy;
}

class CpprestTransport final : public Transport {
 public:
  explicit CpprestTransport(const Endpoint& endpoint)
      : url_(Url::parse(endpoint.server)),
        server_name_(endpoint.tls_server_name),
        tls_(std::make_shared<TlsSettings>(endpoint,
                                           server_name_.empty() ? url_.host : server_name_)) {
    if (url_.host.starts_with('[')) {
      throw ConfigError(
          strformat("cpprestsdk cannot connect to the IPv6 address {}: use a host "
                    "name, or a build with -DRANKWISE_HTTP=curl",
                    url_.host));
    }
    config_.set_max_redirects(0);  // The token would follow a redirect.
    config_.set_validate_certificates(!endpoint.insecure_skip_tls_verify);
    config_.set_ssl_context_callback(
        [tls = tls_](boost::asio::ssl::context& context) { tls->apply(context.native_handle()); });
    if (endpoint.proxy_url.empty()) return;
    if (!endpoint.proxy_url.starts_with("http://")) {
      throw ConfigError("a proxy other than http:// needs a build with -DRANKWISE_HTTP=curl");
    }
    config_.set_proxy(proxy_at(Url::parse(endpoint.proxy_url)));
  }

  ResponseHead send(const Request& request, const BodySink& sink,
                    const std::stop_token& stop) override {
    if (stop.stop_requested()) throw Stopped();
    const auto exchange = std::make_shared<Exchange>();
    const pplx::cancellation_token_source cancellation;
    start(request, exchange, cancellation.get_token());
    try {
      return exchange->deliver(sink, stop);
    } catch (...) {
      cancellation.cancel();
      exchange->abandon();
      throw;
    }
  }

 private:
  void start(const Request& request, const std::shared_ptr<Exchange>& exchange,
             const pplx::cancellation_token& cancellation) try {
    http::http_request message(request.method);
    message.set_request_uri(url_.prefix + request.path);
    // As bytes: the overload for strings casts its buffer to an unrelated class.
    if (!request.body.empty()) {
      message.set_body(std::vector<std::uint8_t>(request.body.begin(), request.body.end()));
    }
    for (const auto& [name, value] : request.headers) message.headers()[name] = value;
    // cpprestsdk takes the name that it sends and verifies from this header.
    if (!server_name_.empty()) message.headers()["Host"] = server_name_;
    message.set_response_stream(Concurrency::streams::streambuf<std::uint8_t>(exchange));
    // Continuations that take the task always run, so no exception is left unobserved, which
    // would end the process.
    const auto finish = [exchange, tls = tls_](const pplx::task<http::http_response>& outcome) {
      exchange->finish(failure_of(outcome, *tls));
    };
    client_for(request.idle_timeout)
        .request(message, cancellation)
        .then([exchange, finish](const pplx::task<http::http_response>& answered) {
          try {
            http::http_response response = answered.get();
            exchange->begin({response.status_code(), response.headers()["Retry-After"]});
            response.content_ready().then(finish);
          } catch (const std::exception&) {
            finish(answered);
          }
        });
  } catch (const std::exception& error) {
    throw TransportError(error.what());
  }

  /// The timeout belongs to the client, so each timeout in use has its own.
  http::client::http_client& client_for(std::chrono::seconds idle_timeout) {
    const std::lock_guard lock(mutex_);
    config_.set_timeout(idle_timeout);
    return clients_.try_emplace(idle_timeout, url_.origin(), config_).first->second;
  }

  Url url_;
  std::string server_name_;
  std::shared_ptr<TlsSettings> tls_;
  std::mutex mutex_;
  http::client::http_client_config config_;
  std::map<std::chrono::seconds, http::client::http_client> clients_;
};

}  // namespace

std::unique_ptr<Transport> make_cpprest_transport(const Endpoint& endpoint) {
  static std::once_flag sized;
  std::call_once(sized, [] { crossplat::threadpool::initialize_with_threads(kPoolThreads); });
  return std::make_unique<CpprestTransport>(endpoint);
}

}  // namespace rankwise::kube
