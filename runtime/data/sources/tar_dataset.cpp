#include <algorithm>
#include <cstring>
#include <deque>

#include "data/sources/concatenation.h"
#include "data/sources/formats.h"
#include "data/sources/mapped_file.h"
#include "data/sources/options.h"
#include "data/sources/paths.h"
#include "data/sources/tar.h"
#include "rankwise/sources.h"

namespace rankwise {
namespace {

using namespace sources;

constexpr const char* kKey = "__key__";

struct Shard {
  explicit Shard(const std::string& path) : file(path) {
    file.read([&](std::string_view bytes) { starts = index_tar_samples(bytes); });
    if (starts.empty()) file.fail("holds no sample; a member's name must be KEY.EXTENSION");
  }

  MappedFile file;
  std::vector<std::uint64_t> starts;
};

/// A sample whose fields still point into its shard.
struct Found {
  const MappedFile* file = nullptr;
  TarSample sample;

  std::string_view field(std::string_view name) const {
    if (name == kKey) return sample.key;
    const auto found = std::ranges::find(sample.fields, name, &TarMember::name);
    if (found == sample.fields.end()) {
      file->fail(
          strformat("the sample \"{}\" has no \"{}\", unlike another of its batch; samples "
                    "that differ need a collate function",
                    printable(sample.key), printable(name)));
    }
    return found->data;
  }

  void copy(std::string_view name, std::span<std::uint8_t> out) const {
    const std::string_view data = field(name);
    if (data.empty()) return;
    file->read([&](std::string_view) { std::memcpy(out.data(), data.data(), data.size()); });
  }
};

void add_joined(const std::string& name, std::span<const Found> samples, ArrayWriter& batch) {
  // An extension cannot hold a slash, so this name is free.
  const auto offsets = batch.add<std::int64_t>(name + "/offsets", {samples.size() + 1});
  offsets[0] = 0;
  for (std::size_t i = 0; i < samples.size(); ++i) {
    offsets[i + 1] = offsets[i] + std::ssize(samples[i].field(name));
  }
  const auto joined = batch.add<std::uint8_t>(name, {static_cast<std::size_t>(offsets.back())});
  for (std::size_t i = 0; i < samples.size(); ++i)
    samples[i].copy(name, joined.subspan(offsets[i]));
}

}  // namespace

struct TarDataset::Shards {
  std::deque<Shard> shards;
  Concatenation samples;

  Found find(std::uint64_t index) const {
    const Place place = samples.locate(index);
    const Shard& shard = shards[place.part];
    Found found{.file = &shard.file};
    shard.file.read([&](std::string_view bytes) {
      found.sample = read_tar_sample(bytes, shard.starts[place.index]);
    });
    return found;
  }
};

TarDataset::TarDataset(const Config& config) {
  require_known_options("TarDataset", config, {"path"});
  const auto set = std::make_shared<Shards>();
  for (const std::string& path : expand_paths(config.at("path"))) {
    set->samples.append(set->shards.emplace_back(path).starts.size());
  }
  shards_ = set;
}

std::uint64_t TarDataset::size() const { return shards_->samples.size(); }

Sample TarDataset::get(std::uint64_t index, Generator& /*rng*/) const {
  const Found found = shards_->find(index);
  Sample sample;
  found.copy(kKey, sample.add<std::uint8_t>(kKey, {found.sample.key.size()}));
  for (const TarMember& field : found.sample.fields) {
    found.copy(field.name, sample.add<std::uint8_t>(field.name, {field.data.size()}));
  }
  return sample;
}

void TarDataset::fill(const BatchRequest& request, ArrayWriter& batch) const {
  std::vector<Found> samples;
  for (const std::uint64_t index : request.indices) {
    request.begin_sample(index);
    samples.push_back(shards_->find(index));
  }
  add_joined(kKey, samples, batch);
  for (const Found& found : samples) {
    for (const TarMember& field : found.sample.fields) {
      if (!batch.contains(field.name)) add_joined(field.name, samples, batch);
    }
  }
}

}  // namespace rankwise
