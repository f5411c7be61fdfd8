#include <utility>

#include "data/sources/blend_plan.h"
#include "data/sources/options.h"
#include "rankwise/sources.h"

namespace rankwise {

struct BlendedDataset::Parts {
  std::vector<std::unique_ptr<DatasetReader>> sources;
  sources::BlendPlan plan;
};

Dataset BlendedDataset::of(const std::vector<Dataset>& sources, const std::vector<double>& weights,
                           std::optional<std::uint64_t> size) {
  Config::List described;
  for (const Dataset& source : sources) {
    described.push_back(Config{{"type", source.type}, {"config", source.config}});
  }
  Config config{{"sources", std::move(described)}, {"weights", weights}};
  if (size) config.set("size", *size);
  return dataset<BlendedDataset>(std::move(config));
}

BlendedDataset::BlendedDataset(const Config& config) {
  sources::require_known_options("BlendedDataset", config, {"sources", "weights", "size"});
  std::vector<std::unique_ptr<DatasetReader>> readers;
  std::vector<std::uint64_t> sizes;
  for (const Config& source : config.at("sources").list()) {
    readers.push_back(Dataset{source.get<std::string>("type"), source.at("config")}.open());
    sizes.push_back(readers.back()->size());
  }
  std::optional<std::int64_t> size;
  if (config.contains("size")) size = config.get<std::int64_t>("size");
  sources::BlendPlan plan(sizes, config.get<std::vector<double>>("weights"), size);
  parts_ = std::make_shared<Parts>(Parts{std::move(readers), std::move(plan)});
}

std::uint64_t BlendedDataset::size() const { return parts_->plan.size(); }

Sample BlendedDataset::get(std::uint64_t index, Generator& rng) const {
  const sources::Place place = parts_->plan.locate(index);
  return parts_->sources[place.part]->get(place.index, rng);
}

}  // namespace rankwise
