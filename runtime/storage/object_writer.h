#pragma once

#include <deque>
#include <future>

#include "storage/retries.h"

namespace rankwise::storage {

/// The size of the parts in which large objects travel, and how many travel at once.
inline constexpr std::size_t kPartBytes = std::size_t{8} << 20;
inline constexpr int kPartsInFlight = 3;

/// Sends a small object in one request, and a large one in parts while the next is being filled.
class ObjectWriter : public Writer {
 public:
  ObjectWriter(S3Client& client, const Retries& retries, std::string key, std::string url,
               std::uint64_t size);
  /// Aborts an unfinished upload, whose parts would cost money unseen.
  ~ObjectWriter() override;

  void append(Bytes bytes) override;
  std::string finish() override;

 private:
  void send_part();
  void await_oldest_part();

  S3Client& client_;
  const Retries& retries_;
  S3Upload upload_;
  std::string url_;
  std::uint64_t size_;
  std::size_t part_bytes_;
  std::vector<std::byte> part_;
  std::deque<std::future<std::string>> in_flight_;
  std::vector<std::string> etags_;
};

}  // namespace rankwise::storage
