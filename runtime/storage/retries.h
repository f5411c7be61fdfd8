#pragma once

#include <string>
#include <string_view>

#include "storage/s3_client.h"

namespace rankwise::storage {

/// Tries a request again while the fault may pass, AWS_MAX_ATTEMPTS times in all.
class Retries {
 public:
  /// Throws ConfigError if the variable is malformed.
  Retries();

  /// `action` and `url` name the request in the S3Error that ends it.
  template <class Request>
  auto run(std::string_view action, const std::string& url, Request request) const {
    for (int tries = 1;; ++tries) {
      try {
        return request();
      } catch (const S3Error& error) {
        pause_or_throw(error, tries, action, url);
      }
    }
  }

 private:
  void pause_or_throw(const S3Error& error, int tries, std::string_view action,
                      const std::string& url) const;

  int max_tries_;
};

}  // namespace rankwise::storage
