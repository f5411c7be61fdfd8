#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "storage/storage.h"

namespace rankwise::storage {

/// One request failed.
class S3Error : public Error {
 public:
  /// `status` is HTTP's, or 0 if no whole answer came. `code` is S3's, such as "NoSuchKey".
  S3Error(int status, std::string code, const std::string& message)
      : Error(message), status(status), code(std::move(code)) {}

  int status;
  std::string code;
};

struct S3Page {
  /// Whole keys. A folder ends in "/".
  std::vector<std::string> keys;
  /// Empty on the last page.
  std::string next_token;
};

struct S3Upload {
  std::string key;
  std::string id;
};

/// The requests to one bucket, as a library signs and sends them. Each is tried once, and throws
/// S3Error. What no other try can mend, such as missing credentials, throws Error. Thread-safe.
class S3Client {
 public:
  virtual ~S3Client() = default;

  virtual FileInfo head(const std::string& key) = 0;
  /// Returns how many bytes the answer had. `into` is not empty.
  virtual std::size_t get(const std::string& key, std::uint64_t offset, MutableBytes into) = 0;
  /// With an empty `delimiter`, the keys at every depth.
  virtual S3Page list(const std::string& prefix, const std::string& delimiter,
                      const std::string& token) = 0;
  /// This, `put_part` and `finish_upload` return an ETag.
  virtual std::string put(const std::string& key, Bytes body, bool only_if_absent) = 0;
  virtual void remove(const std::string& key) = 0;

  /// Returns the upload's id.
  virtual std::string begin_upload(const std::string& key) = 0;
  virtual std::string put_part(const S3Upload& upload, int number, Bytes body) = 0;
  virtual std::string finish_upload(const S3Upload& upload,
                                    const std::vector<std::string>& etags) = 0;
  virtual void abort_upload(const S3Upload& upload) = 0;
  /// The first page of the unfinished ones.
  virtual std::vector<S3Upload> list_uploads(const std::string& prefix) = 0;
};

using S3Connector = std::function<std::unique_ptr<S3Client>(const std::string& bucket)>;

/// Called at start-up by whatever brings a library: rankwise::s3, or the Python package.
void set_s3_connector(S3Connector connector);
/// Throws ConfigError if nothing did.
std::unique_ptr<S3Client> connect_s3(const std::string& bucket);

}  // namespace rankwise::storage
