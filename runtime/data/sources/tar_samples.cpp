#include <algorithm>

#include "data/order/hash_bytes.h"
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

/// Hashes of a sample's key and of its set of extensions, and where it starts.
struct Outline {
  std::uint64_t key = 0;
  std::uint64_t fields = 0;
  std::uint64_t start = 0;
};

Outline outline_of(const TarSample& sample, std::uint64_t start) {
  Outline outline{.key = data::hash_bytes(sample.key, 0), .start = start};
  for (const TarMember& field : sample.fields) outline.fields += data::hash_bytes(field.name, 0);
  return outline;
}

// A key that comes again with the same extensions is another whole sample.
void require_grouped(std::string_view archive, std::vector<Outline> outlines) {
  std::ranges::sort(outlines, {}, &Outline::key);
  const auto split = std::ranges::adjacent_find(outlines, [](const Outline& a, const Outline& b) {
    return a.key == b.key && a.fields != b.fields;
  });
  if (split == outlines.end()) return;
  malformed("is not grouped by key: the members of \"{}\" lie apart; pack it with tar --sort=name",
            printable(read_tar_sample(archive, split->start).key));
}

}  // namespace

std::vector<std::uint64_t> index_tar_samples(std::string_view archive) {
  std::vector<std::uint64_t> starts;
  std::vector<Outline> outlines;
  for (std::uint64_t start = 0, offset = 0;; start = offset) {
    const TarSample sample = next_sample(archive, offset);
    if (sample.fields.empty()) break;
    starts.push_back(start);
    outlines.push_back(outline_of(sample, start));
  }
  require_grouped(archive, std::move(outlines));
  return starts;
}

TarSample read_tar_sample(std::string_view archive, std::uint64_t offset) {
  TarSample sample = next_sample(archive, offset);
  if (sample.fields.empty()) malformed("was overwritten while in use");
  return sample;
}

}  // namespace rankwise::sources
