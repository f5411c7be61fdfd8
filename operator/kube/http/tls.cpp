#include "kube/http/tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include "base/strformat.h"
#include "rankwise/error.h"

// cpprestsdk calls this for every new connection, and OpenSSL 3.0 then parses the system's whole
// bundle, which takes longer than dozens of requests. `apply` would discard the result, so the
// program's own definition takes the place of the library's.
extern "C" [[gnu::visibility("default")]] int SSL_CTX_set_default_verify_paths(SSL_CTX*) {
  return 1;
}

namespace rankwise::kube {
namespace {

std::shared_ptr<BIO> open_text(const std::string& text) {
  return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free};
}

int no_passphrase(char*, int, int, void*) { return -1; }

std::vector<std::shared_ptr<X509>> read_certificates(const std::string& pem, const char* what) {
  const auto input = open_text(pem);
  std::vector<std::shared_ptr<X509>> certificates;
  while (X509* certificate = PEM_read_bio_X509(input.get(), nullptr, no_passphrase, nullptr)) {
    certificates.emplace_back(certificate, X509_free);
  }
  ERR_clear_error();
  if (certificates.empty()) throw ConfigError(strformat("the {} holds no PEM certificate", what));
  return certificates;
}

}  // namespace

TlsSettings::TlsSettings(const Endpoint& endpoint, std::string server_name)
    : server_name_(std::move(server_name)), roots_(X509_STORE_new(), X509_STORE_free) {
  if (!endpoint.certificate_authority.empty()) {
    for (const auto& root :
         read_certificates(endpoint.certificate_authority, "certificate authority")) {
      X509_STORE_add_cert(roots_.get(), root.get());
    }
  } else if (endpoint.server.starts_with("https:") && !endpoint.insecure_skip_tls_verify) {
    X509_STORE_set_default_paths(roots_.get());
  }
  if (endpoint.client_certificate.empty()) return;
  chain_ = read_certificates(endpoint.client_certificate, "client certificate");
  key_.reset(PEM_read_bio_PrivateKey(open_text(endpoint.client_key).get(), nullptr, no_passphrase,
                                     nullptr),
             EVP_PKEY_free);
  if (!key_ || X509_check_private_key(chain_.front().get(), key_.get()) != 1) {
    ERR_clear_error();
    throw ConfigError("the client key is not the unencrypted PEM key of the client certificate");
  }
  // `apply` runs inside the HTTP library and cannot throw; a refusal there would look like a 401.
  const std::shared_ptr<SSL_CTX> trial(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  if (SSL_CTX_use_certificate(trial.get(), chain_.front().get()) != 1) {
    const char* reason = ERR_reason_error_string(ERR_get_error());
    ERR_clear_error();
    throw ConfigError(strformat("OpenSSL refuses the client certificate: {}",
                                reason != nullptr ? reason : "no reason given"));
  }
}

void TlsSettings::apply(SSL_CTX* context) {
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  SSL_CTX_set1_cert_store(context, roots_.get());
  X509_VERIFY_PARAM* parameters = SSL_CTX_get0_param(context);
  // As in kubectl, an intermediate certificate may serve as the authority.
  X509_VERIFY_PARAM_set_flags(parameters, X509_V_FLAG_PARTIAL_CHAIN);
  if (X509_VERIFY_PARAM_set1_ip_asc(parameters, server_name_.c_str()) != 1) {
    X509_VERIFY_PARAM_set1_host(parameters, server_name_.data(), server_name_.size());
  }
  const auto verify_and_remember = [](X509_STORE_CTX* check, void* settings) {
    const int verdict = X509_verify_cert(check);
    static_cast<TlsSettings*>(settings)->verification_ = X509_STORE_CTX_get_error(check);
    return verdict;
  };
  SSL_CTX_set_cert_verify_callback(context, verify_and_remember, this);
  if (!key_) return;
  SSL_CTX_use_certificate(context, chain_.front().get());
  SSL_CTX_use_PrivateKey(context, key_.get());
  for (std::size_t i = 1; i < chain_.size(); ++i) SSL_CTX_add1_chain_cert(context, chain_[i].get());
}

std::string TlsSettings::verification_failure() const {
  const int code = verification_;
  return code == X509_V_OK ? "" : X509_verify_cert_error_string(code);
}

}  // namespace rankwise::kube
