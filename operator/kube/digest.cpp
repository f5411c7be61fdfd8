#include "kube/digest.h"

#include <openssl/hmac.h>

#include <array>

#include "base/strformat.h"
#include "rankwise/error.h"

namespace rankwise::kube {

std::string keyed_digest(std::string_view key, std::string_view text) {
  std::array<unsigned char, 32> bytes{};
  if (HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
           reinterpret_cast<const unsigned char*>(text.data()), text.size(), bytes.data(),
           nullptr) == nullptr) {
    throw Error("OpenSSL cannot compute HMAC-SHA-256");
  }
  std::string digits;
  for (const int byte : bytes) digits += strformat("{:02x}", byte);
  return digits;
}

}  // namespace rankwise::kube
