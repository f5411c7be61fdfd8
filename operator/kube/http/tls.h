#pragma once

#include <openssl/ssl.h>

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "kube/transport.h"

namespace rankwise::kube {

/// An endpoint's certificates, parsed once and applied to each connection. Thread-safe.
class TlsSettings {
 public:
  /// Throws ConfigError for PEM text that cannot be used.
  TlsSettings(const Endpoint& endpoint, std::string server_name);

  /// Replaces the context's trust store. This object must outlive the context's handshake.
  void apply(SSL_CTX* context);
  /// Why the last certificate was refused; empty if it was accepted.
  std::string verification_failure() const;

 private:
  std::string server_name_;
  std::shared_ptr<X509_STORE> roots_;
  std::vector<std::shared_ptr<X509>> chain_;
  std::shared_ptr<EVP_PKEY> key_;
  std::atomic<int> verification_ = X509_V_OK;
};

}  // namespace rankwise::kube
