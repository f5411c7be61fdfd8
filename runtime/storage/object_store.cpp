#include "storage/object_store.h"

#include <algorithm>

#include "base/in_parallel.h"
#include "base/log.h"
#include "storage/object_writer.h"

namespace rankwise::storage {
namespace {

constexpr int kRequestsAtOnce = 4;
constexpr int kNotFound = 404, kPreconditionFailed = 412, kRangeNotSatisfiable = 416;

bool is_absent_key(const S3Error& error) {
  return error.status == kNotFound && error.code != "NoSuchBucket";
}

class ObjectStore : public Storage {
 public:
  ObjectStore(S3Url root, std::unique_ptr<S3Client> client)
      : root_(std::move(root)), client_(std::move(client)) {}

  std::string locate(std::string_view name) const override {
    return "s3://" + join(root_.bucket, key(name));
  }
  std::optional<Path> folder() const override { return std::nullopt; }

  std::optional<FileInfo> examine(const std::string& name) const override try {
    return retries_.run("examine", locate(name), [&] { return client_->head(key(name)); });
  } catch (const S3Error& error) {
    if (!is_absent_key(error)) throw;
    return std::nullopt;
  }

  void read(const std::string& name, std::uint64_t offset, MutableBytes into) const override {
    const std::size_t parts = (into.size() + kPartBytes - 1) / kPartBytes;
    in_parallel(parts, kPartsInFlight, [&](std::size_t part) {
      const MutableBytes rest = into.subspan(part * kPartBytes);
      read_range(name, offset + (part * kPartBytes), rest.first(std::min(rest.size(), kPartBytes)));
    });
  }

  std::vector<std::string> list(const std::string& folder) const override {
    std::vector<std::string> names;
    const std::size_t prefix_size = prefix(folder).size();
    for (std::string& name : keys_in(folder, "/")) {
      name.erase(0, prefix_size);
      if (name.ends_with('/')) name.pop_back();
      if (!name.empty()) names.push_back(std::move(name));
    }
    return names;
  }

  std::unique_ptr<Writer> write(const std::string& name, std::uint64_t size) override {
    return std::make_unique<ObjectWriter>(*client_, retries_, key(name), locate(name), size);
  }

  bool create(const std::string& name, std::string_view text) override {
    try {
      retries_.run("create", locate(name), [&] { client_->put(key(name), bytes_of(text), true); });
      return true;
    } catch (const S3Error& error) {
      if (error.status != kPreconditionFailed) throw;
    }
    // It may be our own, from a try whose answer was lost.
    const std::optional<FileInfo> stored = examine(name);
    return stored && stored->size == text.size() && read_text(*this, name, text.size()) == text;
  }

  // It may run while its process wants to exit, so it is tried only once.
  void overwrite(const std::string& name, std::string_view text) override try {
    client_->head(key(name));
    client_->put(key(name), bytes_of(text), false);
  } catch (const S3Error& error) {
    if (!is_absent_key(error)) throw;
  }

  void remove(const std::string& name) override { remove_key(key(name)); }

  void remove_all(const std::string& folder) override {
    const std::vector<std::string> keys = keys_in(folder, "");
    in_parallel(keys.size(), kRequestsAtOnce, [&](std::size_t i) { remove_key(keys[i]); });
    try {
      for (const S3Upload& upload : client_->list_uploads(prefix(folder))) {
        if (upload.key.starts_with(prefix(folder))) client_->abort_upload(upload);
      }
    } catch (const S3Error& error) {
      // Many policies lack the right to this, and leave it to a lifecycle rule.
      log_warning("any unfinished uploads in {} stay: {}", locate(folder), error.what());
    }
  }

  std::size_t best_read_bytes() const override { return 2 * kPartBytes; }
  int best_concurrency() const override { return kRequestsAtOnce; }

 private:
  std::string key(std::string_view name) const { return join(root_.prefix, name); }
  std::string prefix(const std::string& folder) const {
    return key(folder).empty() ? "" : key(folder) + "/";
  }

  void read_range(const std::string& name, std::uint64_t offset, MutableBytes into) const {
    std::size_t count = 0;
    try {
      count =
          retries_.run("read", locate(name), [&] { return client_->get(key(name), offset, into); });
    } catch (const S3Error& error) {
      if (is_absent_key(error)) throw Missing(locate(name) + " is missing");
      if (error.status != kRangeNotSatisfiable) throw;
    }
    if (count == into.size()) return;
    throw Missing(strformat("{} ends before byte {}", locate(name), offset + into.size()));
  }

  std::vector<std::string> keys_in(const std::string& folder, const std::string& delimiter) const {
    std::vector<std::string> keys;
    S3Page page;
    do {
      page = retries_.run("list", locate(folder), [&] {
        return client_->list(prefix(folder), delimiter, page.next_token);
      });
      keys.insert(keys.end(), page.keys.begin(), page.keys.end());
    } while (!page.next_token.empty());
    return keys;
  }

  void remove_key(const std::string& key) try {
    retries_.run("remove", "s3://" + join(root_.bucket, key), [&] { client_->remove(key); });
  } catch (const S3Error& error) {
    if (!is_absent_key(error)) throw;
  }

  S3Url root_;
  std::unique_ptr<S3Client> client_;
  Retries retries_;
};

}  // namespace

std::unique_ptr<Storage> open_object_store(S3Url root, std::unique_ptr<S3Client> client) {
  return std::make_unique<ObjectStore>(std::move(root), std::move(client));
}

}  // namespace rankwise::storage
