#include "checkpoint/files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdio>

#include "base/errors.h"
#include "base/fd.h"
#include "base/strformat.h"

namespace rankwise::checkpoint {
namespace {

constexpr std::uint64_t kMaxJsonBytes = std::uint64_t{256} << 20;

[[noreturn]] void throw_failed(std::string_view action, const Path& path, int code = errno) {
  throw_errno(strformat("cannot {} {}", action, path.native()), code);
}

Fd open_path(const Path& path, int flags) {
  Fd file(::open(path.c_str(), flags | O_CLOEXEC, 0666));
  if (!file) throw_failed("open", path);
  return file;
}

std::uint64_t size_of_open(const Fd& file, const Path& path) {
  struct stat status{};
  if (::fstat(file.get(), &status) != 0) throw_failed("measure", path);
  return status.st_size;
}

void sync_open(const Fd& file, const Path& path) {
  // Some file systems, such as mounted object stores, have nothing to sync in a folder.
  if (::fsync(file.get()) != 0 && errno != EINVAL && errno != ENOTSUP) throw_failed("sync", path);
}

void sync_below(const Path& root, const Path& relative, FileSizes& sizes) {
  for (const std::string& name : list_folder(root / relative)) {
    const Path path = root / relative / name;
    struct stat status{};
    if (::lstat(path.c_str(), &status) != 0) throw_failed("examine", path);
    if (S_ISDIR(status.st_mode)) sync_below(root, relative / name, sizes);
    if (!S_ISREG(status.st_mode)) continue;
    // On NFS, only opening a file refreshes the size that another node gave it.
    const Fd file = open_path(path, O_RDONLY);
    sync_open(file, path);
    sizes[relative / name] = size_of_open(file, path);
  }
  sync_path(root / relative);
}

bool survives_json(const Config& value) { return Config::parse(value.dump()) == value; }

/// The first part of `value` that JSON would change, or empty. `place` is the way to `value`.
std::string describe_loss(const Config& value, const std::string& place) {
  std::string loss;
  if (value.is_map()) {
    for (const auto& [name, item] : value.map()) {
      const std::string inner = strformat("{}[{:.80}]", place, Config(name).dump());
      loss = survives_json(name) ? describe_loss(item, inner)
                                 : inner + " has a name that is not UTF-8";
      if (!loss.empty()) break;
    }
  } else if (value.is_list()) {
    for (std::size_t i = 0; i < value.list().size() && loss.empty(); ++i) {
      loss = describe_loss(value.list()[i], strformat("{}[{}]", place, i));
    }
  } else if (!survives_json(value)) {
    if (value.is_string()) return place + " is text that is not UTF-8";
    return place + (std::isnan(value.as<double>()) ? " is NaN" : " is infinite");
  }
  return loss;
}

}  // namespace

bool make_folder(const Path& folder) {
  if (::mkdir(folder.c_str(), 0777) != 0) {
    if (errno == EEXIST) return false;
    throw_failed("make the folder", folder);
  }
  sync_path(folder.parent_path());
  return true;
}

void make_folder_and_parents(const Path& folder) {
  if (size_of_file(folder)) return;
  make_folder_and_parents(folder.parent_path());
  make_folder(folder);
}

std::vector<std::string> list_folder(const Path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  if (error && error.value() != ENOENT) throw_failed("list", folder, error.value());
  return names;
}

std::vector<std::int64_t> numbers_in(const Path& folder) {
  std::vector<std::int64_t> numbers;
  for (const std::string& name : list_folder(folder)) {
    std::int64_t number = -1;
    std::from_chars(name.data(), name.data() + name.size(), number);
    if (number >= 0 && std::to_string(number) == name) numbers.push_back(number);
  }
  std::ranges::sort(numbers, std::greater());
  return numbers;
}

std::optional<std::uint64_t> size_of_file(const Path& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) == 0) return status.st_size;
  if (errno != ENOENT && errno != ENOTDIR) throw_failed("examine", path);
  return std::nullopt;
}

void sync_path(const Path& path) { sync_open(open_path(path, O_RDONLY), path); }

FileSizes sync_tree(const Path& folder) {
  FileSizes sizes;
  sync_below(folder, {}, sizes);
  return sizes;
}

void write_json(const Path& path, const Config& value) {
  const std::string text = value.dump() + '\n';
  if (text.size() > kMaxJsonBytes) {
    throw ConfigError(strformat("cannot write {}: its {} bytes are over the limit of 256 MiB",
                                path.native(), text.size()));
  }
  if (Config::parse(text) != value) {
    throw ConfigError(
        strformat("cannot write {} as JSON: {}", path.native(), describe_loss(value, "state")));
  }
  const Path draft = path.native() + ".draft";
  const Fd file = open_path(draft, O_WRONLY | O_CREAT | O_TRUNC);
  for (std::string_view rest = text; !rest.empty();) {
    const ssize_t count = ::write(file.get(), rest.data(), rest.size());
    if (count < 0 && errno != EINTR) throw_failed("write", path);
    if (count > 0) rest.remove_prefix(count);
  }
  sync_open(file, path);
  if (std::rename(draft.c_str(), path.c_str()) != 0) throw_failed("write", path);
  sync_path(path.parent_path());
}

Config read_json(const Path& path) {
  const Fd file = open_path(path, O_RDONLY);
  const std::uint64_t size = size_of_open(file, path);
  if (size > kMaxJsonBytes) throw ConfigError(strformat("{} is over 256 MiB", path.native()));
  std::string text(size, '\0');
  for (std::size_t done = 0; done < text.size();) {
    const ssize_t count = ::read(file.get(), text.data() + done, text.size() - done);
    if (count < 0 && errno != EINTR) throw_failed("read", path);
    if (count == 0) text.resize(done);
    if (count > 0) done += count;
  }
  try {
    return Config::parse(text);
  } catch (const ConfigError& error) {
    throw ConfigError(strformat("cannot read {}: {}", path.native(), error.what()));
  }
}

}  // namespace rankwise::checkpoint
