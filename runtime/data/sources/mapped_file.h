#pragma once

#include <atomic>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "rankwise/error.h"

namespace rankwise::sources {

/// A whole file, mapped for reading. It holds no descriptor, and const use is thread-safe.
///
/// Touching a mapping whose file has shrunk raises SIGBUS, or silently yields zeros in the new last
/// page. `read` turns both into a DataError, and makes no system call to do so. Now and then it
/// also looks whether the file has been written anew.
class MappedFile {
 public:
  /// Throws a DataError that names the file.
  explicit MappedFile(std::string path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  const std::string& path() const { return path_; }

  /// Calls `use` with the file's bytes, which it must not keep. Any DataError gains the file's
  /// name.
  template <class Use>
  void read(Use&& use) const {
    const Access access(*this);
    try {
      use(std::string_view(data_, size_));
    } catch (const DataError& error) {
      require_intact();  // the likelier cause of whatever `use` found
      fail(error.what());
    }
    require_intact();
  }

  /// Starts loading the cache line at `offset`, and its page's address. Never faults.
  void prefetch(std::size_t offset) const { __builtin_prefetch(data_ + offset); }

  [[noreturn]] void fail(std::string_view cause) const;

 private:
  /// Tells the SIGBUS handler which file this thread is reading.
  class Access {
   public:
    explicit Access(const MappedFile& file);
    Access(const Access&) = delete;
    Access& operator=(const Access&) = delete;
    ~Access();

   private:
    const MappedFile* outer_;
  };

  static void on_bus_error(int signal, siginfo_t* info, void* context);
  /// Returns the inode.
  std::uint64_t map();
  std::uint64_t hash_some_pages() const;
  void choose_sentinel();
  void require_intact() const;

  std::string path_;
  char* data_ = nullptr;
  std::size_t size_ = 0;
  // The last page's last non-zero byte. A truncation that loses anything but zeros changes it.
  std::size_t sentinel_offset_ = 0;
  char sentinel_ = 0;
  std::uint64_t hash_ = 0;
  mutable std::atomic<bool> faulted_ = false;
};

}  // namespace rankwise::sources
