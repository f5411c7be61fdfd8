#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rankwise/error.h"

/// Files under one root, in a folder or in an object store.
namespace rankwise::storage {

using Path = std::filesystem::path;
using Bytes = std::span<const std::byte>;
using MutableBytes = std::span<std::byte>;

inline Bytes bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

struct FileInfo {
  std::uint64_t size = 0;
  /// Changes when the file is written: its time of modification, or its ETag.
  std::string version;
};

/// A file is not there, or ends before the range that was asked for.
class Missing : public Error {
 public:
  using Error::Error;
};

/// A file that appears whole when `finish` returns, and otherwise not at all.
class Writer {
 public:
  virtual ~Writer() = default;
  virtual void append(Bytes bytes) = 0;
  /// Returns the file's version.
  virtual std::string finish() = 0;
};

/// Named runs of bytes. Thread-safe.
class Readable {
 public:
  virtual ~Readable() = default;

  /// Fills all of `into`, or throws Missing.
  virtual void read(const std::string& name, std::uint64_t offset, MutableBytes into) const = 0;
  /// How much one `read` should ask for, and how many calls at once are worth making.
  virtual std::size_t best_read_bytes() const = 0;
  virtual int best_concurrency() const = 0;
};

/// Names are relative to the root, with "/" between their parts. What is written lasts through a
/// power cut. All of it is thread-safe, and a failure throws an Error with the place and the cause.
class Storage : public Readable {
 public:
  /// The path or URL of `name`, or of the root.
  virtual std::string locate(std::string_view name = {}) const = 0;
  /// The root, if programs can open its files themselves.
  virtual std::optional<Path> folder() const = 0;

  virtual std::optional<FileInfo> examine(const std::string& name) const = 0;
  /// The files and folders directly in a folder; none if it does not exist.
  virtual std::vector<std::string> list(const std::string& folder) const = 0;

  /// Replaces any file of that name. Exactly `size` bytes must follow.
  virtual std::unique_ptr<Writer> write(const std::string& name, std::uint64_t size) = 0;
  /// Of several callers with different texts, exactly one gets true. A reader may see the file
  /// cut, and a crash may leave it so.
  virtual bool create(const std::string& name, std::string_view text) = 0;
  /// Puts a text of the same length into a file, if there is one, and does not wait for the disk.
  virtual void overwrite(const std::string& name, std::string_view text) = 0;
  /// Removes a file, a link or an empty folder, if there is one.
  virtual void remove(const std::string& name) = 0;
  /// Removes a folder with all that is in it, and all that was being written there.
  virtual void remove_all(const std::string& folder) = 0;
};

/// Touches no storage yet. Throws ConfigError for a location that cannot be served.
std::unique_ptr<Storage> open(const std::string& location);

/// Empty if there is no such file. Throws ConfigError if it is over `max_bytes`.
std::optional<std::string> read_text(const Storage& storage, const std::string& name,
                                     std::uint64_t max_bytes);
/// Returns the file's version.
std::string write_text(Storage& storage, const std::string& name, std::string_view text);

/// "folder/name", or `name` alone for the root.
std::string join(std::string_view folder, std::string_view name);

}  // namespace rankwise::storage
