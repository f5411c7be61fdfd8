#include "storage/storage.h"

#include "base/strformat.h"
#include "storage/local.h"
#include "storage/location.h"
#include "storage/object_store.h"

namespace rankwise::storage {

std::unique_ptr<Storage> open(const std::string& location) {
  const Location parsed = parse_location(location);
  if (const auto* path = std::get_if<Path>(&parsed)) return open_folder(*path);
  const auto& url = std::get<S3Url>(parsed);
  return open_object_store(url, connect_s3(url.bucket));
}

std::optional<std::string> read_text(const Storage& storage, const std::string& name,
                                     std::uint64_t max_bytes) {
  const std::optional<FileInfo> info = storage.examine(name);
  if (!info) return std::nullopt;
  if (info->size > max_bytes) {
    throw ConfigError(strformat("{} has {} bytes, and the limit is {}", storage.locate(name),
                                info->size, max_bytes));
  }
  std::string text(info->size, '\0');
  try {
    storage.read(name, 0, std::as_writable_bytes(std::span(text)));
  } catch (const Missing&) {
    return std::nullopt;  // it was removed this moment
  }
  return text;
}

std::string write_text(Storage& storage, const std::string& name, std::string_view text) {
  const std::unique_ptr<Writer> writer = storage.write(name, text.size());
  writer->append(bytes_of(text));
  return writer->finish();
}

std::string join(std::string_view folder, std::string_view name) {
  const bool needs_slash = !folder.empty() && !name.empty();
  return strformat("{}{}{}", folder, needs_slash ? "/" : "", name);
}

}  // namespace rankwise::storage
