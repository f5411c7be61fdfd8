#include <algorithm>

#include "data/sources/formats.h"
#include "data/sources/tar.h"

namespace rankwise::sources {
namespace {

constexpr std::size_t kMaxFields = 1024;

/// Zero for a member that belongs to no sample: one with no extension, a hidden one, or one under
/// a top-level name like `__meta__`.
std::size_t key_length(std::string_view name) {
  const std::string_view top = name.substr(0, name.find('/'));
  if (top.starts_with("__") && top.ends_with("__")) return 0;
  const std::size_t file_name = name.rfind('/') + 1;
  const std::size_t dot = name.find('.', file_name);
  return dot == std::string_view::npos || dot == file_name ? 0 : dot;
}

void add_field(TarSample& sample, std::string name, std::string_view data) {
  for (char& c : name) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  if (name == "__key__" || std::ranges::count(sample.fields, name, &TarMember::name) > 0) {
    malformed("has \"{}\" twice in the sample \"{}\"", printable(name), printable(sample.key));
  }
  if (sample.fields.size() == kMaxFields) {
    malformed("has over {} members in the sample \"{}\"", kMaxFields, printable(sample.key));
  }
  sample.fields.push_back({std::move(name), data});
}

/// Moves `offset` past the sample. It has no fields at the end of the archive.
TarSample next_sample(std::string_view archive, std::uint64_t& offset) {
  TarSample sample;
  std::uint64_t cursor = offset;
  while (const std::optional<TarMember> member = next_tar_member(archive, cursor)) {
    if (const std::size_t length = key_length(member->name)) {
      const std::string_view key = std::string_view(member->name).substr(0, length);
      if (sample.fields.empty()) sample.key = key;
      if (key != sample.key) break;
      add_field(sample, member->name.substr(length + 1), member->data);
    }
    offset = cursor;
  }
  return sample;
}

}  // namespace

std::vector<std::uint64_t> index_tar_samples(std::string_view archive) {
  if (is_gzip(archive)) malformed("is compressed; decompress it, so that it can be mapped");
  std::vector<std::uint64_t> starts;
  std::uint64_t offset = 0;
  for (std::uint64_t start = 0; !next_sample(archive, offset).fields.empty(); start = offset) {
    starts.push_back(start);
  }
  return starts;
}

TarSample read_tar_sample(std::string_view archive, std::uint64_t offset) {
  TarSample sample = next_sample(archive, offset);
  if (sample.fields.empty()) malformed("was overwritten while in use");
  return sample;
}

}  // namespace rankwise::sources
