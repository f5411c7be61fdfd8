#include <deque>
#include <memory>
#include <set>

#include "data/sources/concatenation.h"
#include "data/sources/options.h"
#include "data/sources/paths.h"
#include "data/sources/token_file.h"
#include "data/workers/handoff.h"
#include "data/workers/worker.h"
#include "rankwise/sources.h"

namespace rankwise {
namespace {

using namespace sources;

constexpr std::int64_t kMaxLength = std::int64_t{1} << 31;

std::uint64_t length_option(std::string_view name, std::int64_t value) {
  if (value < 1 || value > kMaxLength) {
    throw ConfigError(strformat("{} must be from 1 to {}, not {}", name, kMaxLength, value));
  }
  return value;
}

std::optional<DType> dtype_option(const Config& config) {
  if (!config.contains("dtype")) return std::nullopt;
  const DType dtype = parse_dtype(config.get<std::string>("dtype"));
  if (widen_from(dtype, false) == nullptr) {
    throw ConfigError(strformat("dtype must be an integer type, not {}", name_of(dtype)));
  }
  return dtype;
}

/// A pattern such as `data/*` matches both files of a Megatron pair, which must count once.
std::vector<std::string> token_paths(const Config& config, TokenFormat format) {
  std::vector<std::string> paths = expand_paths(config.at("path"));
  const std::set<std::string> all(paths.begin(), paths.end());
  std::erase_if(paths, [&](const std::string& path) {
    const std::string data = token_data_path(path, format);
    return data != path && all.contains(data);
  });
  return paths;
}

}  // namespace

struct TokenDataset::Files {
  std::uint64_t window = 0;
  std::uint64_t stride = 0;
  std::deque<TokenFile> files;
  Concatenation windows;

  void read(std::uint64_t index, std::span<std::int64_t> out) const {
    const Place place = windows.locate(index);
    files[place.part].read(place.index * stride, out);
  }

  void prefetch(std::uint64_t index) const {
    if (index >= windows.size()) return;  // for `read` to report
    const Place place = windows.locate(index);
    files[place.part].prefetch(place.index * stride);
  }
};

TokenDataset::TokenDataset(const Config& config) {
  require_known_options("TokenDataset", config, {"path", "seq_len", "dtype", "stride", "format"});
  const auto seq_len = config.get<std::int64_t>("seq_len");
  const TokenFormat format = parse_token_format(config.get("format", "auto"));
  const std::optional<DType> dtype = dtype_option(config);
  const auto set = std::make_shared<Files>();
  set->window = length_option("seq_len", seq_len) + 1;
  set->stride = length_option("stride", config.get("stride", seq_len));
  for (const std::string& path : token_paths(config, format)) {
    const std::uint64_t tokens = set->files.emplace_back(path, format, dtype).size();
    set->windows.append(tokens < set->window ? 0 : (tokens - set->window) / set->stride + 1);
  }
  if (set->windows.size() == 0) {
    const TokenFile& first = set->files.front();
    throw DataError(strformat("{}: has {} tokens, and no file has the {} that a window needs",
                              first.path(), first.size(), set->window));
  }
  files_ = set;
}

std::uint64_t TokenDataset::size() const { return files_->windows.size(); }

Sample TokenDataset::get(std::uint64_t index, Generator& /*rng*/) const {
  Sample sample;
  files_->read(index, sample.add<std::int64_t>("tokens", {files_->window}));
  return sample;
}

void TokenDataset::fill(const BatchRequest& request, ArrayWriter& batch) const {
  const std::size_t window = files_->window;
  auto out = batch.add<std::int64_t>("tokens", {request.indices.size(), window});
  // Shuffled windows are far apart, so their waits for memory would otherwise add up.
  for (const std::uint64_t index : request.indices) files_->prefetch(index);
  // A worker's batch is read on another core, so it is widened here first and streamed there.
  const auto staging =
      data::is_worker() ? std::make_unique_for_overwrite<std::int64_t[]>(window) : nullptr;
  for (const std::uint64_t index : request.indices) {
    request.begin_sample(index);
    const std::span<std::int64_t> widened(staging ? staging.get() : out.data(), window);
    files_->read(index, widened);
    if (staging) {
      data::copy_for_another_core(std::as_bytes(widened), std::as_writable_bytes(out).data());
    }
    out = out.subspan(window);
  }
}

}  // namespace rankwise
