#include "storage/object_writer.h"

#include <algorithm>

#include "base/log.h"

namespace rankwise::storage {
namespace {

constexpr std::uint64_t kMaxParts = 10'000;

}  // namespace

ObjectWriter::ObjectWriter(S3Client& client, const Retries& retries, std::string key,
                           std::string url, std::uint64_t size)
    : client_(client),
      retries_(retries),
      upload_{.key = std::move(key)},
      url_(std::move(url)),
      size_(size),
      part_bytes_(std::max(kPartBytes, (size / kMaxParts) + 1)) {}

ObjectWriter::~ObjectWriter() {
  in_flight_.clear();
  try {
    if (!upload_.id.empty()) client_.abort_upload(upload_);
  } catch (const std::exception& error) {
    log_debug("the parts of {} stay until the next save: {}", url_, error.what());
  }
}

void ObjectWriter::append(Bytes bytes) {
  while (!bytes.empty()) {
    if (part_.size() == part_bytes_) send_part();
    part_.reserve(std::min(part_bytes_, size_));
    const Bytes piece = bytes.first(std::min(bytes.size(), part_bytes_ - part_.size()));
    part_.insert(part_.end(), piece.begin(), piece.end());
    bytes = bytes.subspan(piece.size());
  }
}

std::string ObjectWriter::finish() {
  if (upload_.id.empty()) {
    return retries_.run("write", url_, [&] { return client_.put(upload_.key, part_, false); });
  }
  send_part();
  while (!in_flight_.empty()) await_oldest_part();
  int tries = 0;
  std::string etag = retries_.run("write", url_, [&] {
    try {
      ++tries;
      return client_.finish_upload(upload_, etags_);
    } catch (const S3Error& error) {
      // The try before may have worked, and only its answer was lost.
      if (tries == 1 || error.code != "NoSuchUpload") throw;
      const FileInfo stored = client_.head(upload_.key);
      if (stored.size != size_) throw;
      return stored.version;
    }
  });
  upload_.id.clear();
  return etag;
}

void ObjectWriter::send_part() {
  if (upload_.id.empty()) {
    upload_.id = retries_.run("write", url_, [&] { return client_.begin_upload(upload_.key); });
  }
  if (in_flight_.size() == kPartsInFlight) await_oldest_part();
  const int number = static_cast<int>(etags_.size() + in_flight_.size()) + 1;
  in_flight_.push_back(std::async(std::launch::async, [this, number, part = std::move(part_)] {
    return retries_.run("write", url_, [&] { return client_.put_part(upload_, number, part); });
  }));
  part_ = {};
}

void ObjectWriter::await_oldest_part() {
  std::future<std::string> oldest = std::move(in_flight_.front());
  in_flight_.pop_front();
  etags_.push_back(oldest.get());
}

}  // namespace rankwise::storage
