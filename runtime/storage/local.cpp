#include "storage/local.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdio>
#include <thread>

#include "base/errors.h"
#include "base/fd.h"
#include "base/strformat.h"

namespace rankwise::storage {
namespace {

/// Stays in the processor's cache between a read and its checksum.
constexpr std::size_t kReadBytes = std::size_t{256} << 10;
constexpr std::uint64_t kWritebackBytes = std::uint64_t{8} << 20;

[[noreturn]] void throw_failed(std::string_view action, const Path& path, int code = errno) {
  throw_errno(strformat("cannot {} {}", action, path.native()), code);
}

bool is_absent(int code) { return code == ENOENT || code == ENOTDIR; }

FileInfo info_of(const struct stat& status) {
  return {static_cast<std::uint64_t>(status.st_size),
          strformat("{}.{:09}", status.st_mtim.tv_sec, status.st_mtim.tv_nsec)};
}

FileInfo sync_open(const Fd& file, const Path& path) {
  // Some file systems, such as mounted object stores, have nothing to sync in a folder.
  if (::fsync(file.get()) != 0 && errno != EINVAL && errno != ENOTSUP) throw_failed("sync", path);
  struct stat status{};
  if (::fstat(file.get(), &status) != 0) throw_failed("examine", path);
  return info_of(status);
}

void write_all(const Fd& file, Bytes bytes, const Path& path) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(file.get(), bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) throw_failed("write", path);
    if (count > 0) bytes = bytes.subspan(count);
  }
}

class FileWriter : public Writer {
 public:
  explicit FileWriter(Path path)
      : path_(std::move(path)), draft_(path_.native() + ".rankwise-draft") {
    make_folders(path_.parent_path());
    file_.reset(::open(draft_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
    if (!file_) throw_failed("write", path_);
  }
  ~FileWriter() override {
    if (!draft_.empty()) ::unlink(draft_.c_str());
  }

  void append(Bytes bytes) override {
    write_all(file_, bytes, path_);
    written_ += bytes.size();
    if (written_ - sent_ < kWritebackBytes) return;
    // The disk works while the rest is being written. Any error shows at the sync.
    ::sync_file_range(file_.get(), static_cast<off_t>(sent_), 0, SYNC_FILE_RANGE_WRITE);
    sent_ = written_;
  }

  std::string finish() override {
    const FileInfo info = sync_open(file_, path_);
    if (::close(file_.release()) != 0) throw_failed("write", path_);
    if (std::rename(draft_.c_str(), path_.c_str()) != 0) throw_failed("write", path_);
    draft_.clear();
    sync_path(path_.parent_path());
    return info.version;
  }

 private:
  Path path_, draft_;
  Fd file_;
  std::uint64_t written_ = 0, sent_ = 0;
};

class Folder : public Storage {
 public:
  explicit Folder(Path root) : root_(std::move(root)) {}

  std::string locate(std::string_view name) const override {
    return name.empty() ? root_ : root_ / name;
  }
  std::optional<Path> folder() const override { return root_; }

  std::optional<FileInfo> examine(const std::string& name) const override {
    struct stat status{};
    if (::stat((root_ / name).c_str(), &status) == 0) {
      return S_ISREG(status.st_mode) ? std::optional(info_of(status)) : std::nullopt;
    }
    if (!is_absent(errno)) throw_failed("examine", root_ / name);
    return std::nullopt;
  }

  void read(const std::string& name, std::uint64_t offset, MutableBytes into) const override {
    const Path path = root_ / name;
    const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file && is_absent(errno)) throw Missing(path.native() + " is missing");
    if (!file) throw_failed("open", path);
    while (!into.empty()) {
      const ssize_t count =
          ::pread(file.get(), into.data(), into.size(), static_cast<off_t>(offset));
      if (count == 0) throw Missing(strformat("{} ends at byte {}", path.native(), offset));
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) throw_failed("read", path);
      into = into.subspan(count);
      offset += count;
    }
  }

  std::vector<std::string> list(const std::string& folder) const override {
    std::vector<std::string> names;
    std::error_code error;
    for (std::filesystem::directory_iterator entry(root_ / folder, error), end;
         !error && entry != end; entry.increment(error)) {
      names.push_back(entry->path().filename());
    }
    if (error && !is_absent(error.value())) throw_failed("list", locate(folder), error.value());
    return names;
  }

  std::unique_ptr<Writer> write(const std::string& name, std::uint64_t) override {
    return std::make_unique<FileWriter>(root_ / name);
  }

  bool create(const std::string& name, std::string_view text) override {
    const Path path = root_ / name;
    make_folders(path.parent_path());
    const Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (!file && errno == EEXIST) return false;
    if (!file) throw_failed("create", path);
    try {
      write_all(file, bytes_of(text), path);
      sync_open(file, path);
      sync_path(path.parent_path());
    } catch (const Error&) {
      ::unlink(path.c_str());
      throw;
    }
    return true;
  }

  void overwrite(const std::string& name, std::string_view text) override {
    const Path path = root_ / name;
    const Fd file(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (!file && !is_absent(errno)) throw_failed("write", path);
    if (file) write_all(file, bytes_of(text), path);
  }

  void remove(const std::string& name) override {
    const Path path = root_ / name;
    if (std::remove(path.c_str()) == 0 || is_absent(errno)) return;
    if (errno != ENOTEMPTY && errno != EEXIST) throw_failed("remove", path);
  }

  void remove_all(const std::string& folder) override {
    std::error_code error;
    std::filesystem::remove_all(root_ / folder, error);
    if (error && !is_absent(error.value())) throw_failed("remove", root_ / folder, error.value());
  }

  std::size_t best_read_bytes() const override { return kReadBytes; }
  int best_concurrency() const override {
    return std::clamp(static_cast<int>(std::thread::hardware_concurrency()), 1, 4);
  }

 private:
  Path root_;
};

}  // namespace

std::unique_ptr<Storage> open_folder(const Path& root) { return std::make_unique<Folder>(root); }

void make_folders(const Path& folder) {
  struct stat status{};
  if (::stat(folder.c_str(), &status) == 0) {
    if (!S_ISDIR(status.st_mode)) throw_failed("make a folder in", folder, ENOTDIR);
    return;
  }
  if (!is_absent(errno)) throw_failed("examine", folder);
  make_folders(folder.parent_path());
  if (::mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST)
    throw_failed("make the folder", folder);
  sync_path(folder.parent_path());
}

FileInfo sync_path(const Path& path) {
  // On NFS, only opening a file refreshes the size that another node gave it.
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) throw_failed("open", path);
  return sync_open(file, path);
}

}  // namespace rankwise::storage
