#include "controller/stream.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include <cerrno>

#include "rankwise/error.h"

namespace rankwise::controller {
namespace {

constexpr char kTlsHandshake = 0x16;
constexpr long kTenYears = 10L * 365 * 86400;

SSL_CTX* make_context() {
  const std::shared_ptr<EVP_PKEY> key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"),
                                      EVP_PKEY_free);
  const std::shared_ptr<X509> certificate(X509_new(), X509_free);
  X509* const x509 = certificate.get();
  X509_NAME* const name = X509_get_subject_name(x509);
  X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC,
                             reinterpret_cast<const unsigned char*>("rankwise-operator"), -1, -1,
                             0);
  X509_set_issuer_name(x509, name);
  ASN1_INTEGER_set(X509_get_serialNumber(x509), 1);
  X509_gmtime_adj(X509_getm_notBefore(x509), 0);
  X509_gmtime_adj(X509_getm_notAfter(x509), kTenYears);
  SSL_CTX* const context = SSL_CTX_new(TLS_server_method());
  if (!key || context == nullptr || X509_set_pubkey(x509, key.get()) != 1 ||
      X509_sign(x509, key.get(), EVP_sha256()) == 0 ||
      SSL_CTX_use_certificate(context, x509) != 1 ||
      SSL_CTX_use_PrivateKey(context, key.get()) != 1) {
    SSL_CTX_free(context);
    throw Error("OpenSSL cannot make a certificate");
  }
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
  return context;
}

}  // namespace

std::optional<std::size_t> Stream::receive(std::span<char> buffer) {
  if (!has_begun_) {
    const ssize_t peeked = ::recv(socket_.get(), buffer.data(), 1, MSG_PEEK);
    if (peeked <= 0) return outcome_of(peeked);
    has_begun_ = true;
    if (buffer[0] == kTlsHandshake) {
      static SSL_CTX* const context = make_context();
      tls_.reset(SSL_new(context), SSL_free);
      if (!tls_ || SSL_set_fd(tls_.get(), socket_.get()) != 1) return std::nullopt;
      SSL_set_accept_state(tls_.get());
    }
  }
  events_ = POLLIN;
  ERR_clear_error();
  return outcome_of(tls_ ? SSL_read(tls_.get(), buffer.data(), static_cast<int>(buffer.size()))
                         : ::recv(socket_.get(), buffer.data(), buffer.size(), 0));
}

std::optional<std::size_t> Stream::send(std::string_view bytes) {
  events_ = POLLOUT;
  ERR_clear_error();
  return outcome_of(tls_ ? SSL_write(tls_.get(), bytes.data(), static_cast<int>(bytes.size()))
                         : ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL));
}

std::optional<std::size_t> Stream::outcome_of(long result) {
  if (result > 0) return result;
  if (!tls_) {
    if (result < 0 && (errno == EAGAIN || errno == EINTR)) return 0;
    return std::nullopt;
  }
  const int error = SSL_get_error(tls_.get(), static_cast<int>(result));
  if (error != SSL_ERROR_WANT_READ && error != SSL_ERROR_WANT_WRITE) return std::nullopt;
  events_ = error == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
  return 0;
}

}  // namespace rankwise::controller
