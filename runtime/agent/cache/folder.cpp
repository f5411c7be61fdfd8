#include "agent/cache/folder.h"

#include <algorithm>
#include <chrono>

#include "protocol/variables.h"

namespace rankwise::agent {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::seconds kTimeToSettle{2};

bool has_settled(const fs::directory_entry& file) {
  std::error_code gone;
  return file.last_write_time(gone) < fs::file_time_type::clock::now() - kTimeToSettle;
}

template <class Visit>
void for_each_file(const fs::path& folder, Visit visit) {
  std::error_code error, gone;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (!entry->is_symlink(gone) && entry->is_regular_file(gone)) visit(*entry);
  }
}

}  // namespace

void add_cache_variables(Environment& environment, const std::string& folder) {
  if (folder.empty()) return;
  environment[protocol::kCacheDir] = folder;
  environment.emplace("TORCHINDUCTOR_CACHE_DIR", folder + "/inductor");
  environment.emplace("TRITON_CACHE_DIR", folder + "/triton");
  environment.emplace("JAX_COMPILATION_CACHE_DIR", folder + "/" + std::string(kJaxCache));
}

std::map<std::string, std::uint64_t> settled_files(const fs::path& folder,
                                                   std::string_view prefix) {
  std::map<std::string, std::uint64_t> files;
  std::uint64_t total = 0;
  for_each_file(folder, [&](const fs::directory_entry& file) {
    std::error_code gone;
    const std::string path = file.path().lexically_relative(folder);
    const std::uint64_t size = file.file_size(gone);
    const bool fits = size <= kMaxCacheFileBytes && total + size <= kMaxCacheBytes &&
                      files.size() < kMaxCacheFiles;
    const bool is_scratch = path.ends_with(".lock") || path.ends_with(".tmp");
    if (!fits || is_scratch || !path.starts_with(prefix) || !stays_inside(path)) return;
    if (path.starts_with(kLearnedImports) || has_settled(file)) total += files[path] = size;
  });
  return files;
}

bool stays_inside(std::string_view path) {
  const fs::path parts(path);
  return parts.has_filename() && parts.is_relative() && path.size() < 1024 &&
         std::ranges::all_of(
             path, [](char c) { return c >= ' ' && c <= '~'; }) &&
         std::ranges::none_of(parts, [](const fs::path& part) { return part == ".."; });
}

void discard_unfinished_libraries(const fs::path& folder) {
  for_each_file(folder, [](const fs::directory_entry& file) {
    std::error_code gone;
    const fs::path kind = file.path().extension();
    if ((kind == ".so" || kind == ".gch") && !has_settled(file)) fs::remove(file, gone);
  });
}

}  // namespace rankwise::agent
