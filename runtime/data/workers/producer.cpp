#include "data/workers/producer.h"

#include "base/config_formats.h"
#include "base/strformat.h"
#include "data/describe.h"
#include "data/sources/blend_plan.h"

namespace rankwise::data {
namespace {

class NativeProducer final : public Producer {
 public:
  NativeProducer(std::shared_ptr<const DatasetReader> reader, CollateFunction collate)
      : reader_(std::move(reader)), size_(reader_->size()), collate_(std::move(collate)) {}

  void produce(const Task& task, std::atomic<std::uint64_t>& current_sample,
               ArrayWriter& batch) override {
    const BatchRequest request{task.indices, task.seed, task.epoch, &current_sample};
    require_in_range(request);
    const sources::BlendTurn turn(task.blend_turn);
    try {
      collate_ ? collate(request, batch) : reader_->fill(request, batch);
    } catch (...) {
      throw DataError(strformat("{} failed: {}", describe_work(current_sample, task.indices),
                                describe_current_exception()));
    }
  }

 private:
  // A sampler may give any index.
  void require_in_range(const BatchRequest& request) const {
    for (const std::uint64_t index : request.indices) {
      if (index >= size_) {
        throw DataError(strformat("sample {} is outside a dataset of {}", index, size_));
      }
    }
  }

  void collate(const BatchRequest& request, ArrayWriter& batch) const {
    std::vector<Sample> samples;
    samples.reserve(request.indices.size());
    for (const std::uint64_t index : request.indices) {
      request.begin_sample(index);
      Generator rng = request.sample_generator(index);
      samples.push_back(reader_->get(index, rng));
    }
    request.begin_sample(kNoSample);
    Generator rng = request.batch_generator();
    collate_(samples, batch, rng);
  }

  std::shared_ptr<const DatasetReader> reader_;
  std::uint64_t size_;
  CollateFunction collate_;
};

template <class Named>
Config to_config(const Named& named) {
  return {{"type", named.type}, {"config", named.config}};
}

template <class Named>
Named from_config(const Config& config) {
  return {config.get<std::string>("type"), config["config"]};
}

}  // namespace

OpenedDataset OpenedDataset::open(const Dataset& dataset) {
  const sources::FileRecorder recorder;
  return {dataset.open(), recorder.marks()};
}

void OpenedDataset::require_same(std::uint64_t size, const sources::FileMarks& marks) const {
  if (reader->size() != size) {
    throw DataError(
        strformat("it has {} samples here, but {} in the trainer", reader->size(), size));
  }
  if (files != marks) {
    throw DataError(
        "one of its files was replaced or changed after the trainer opened it; build the dataset "
        "again to read the new one");
  }
}

Recipe native_recipe(const Dataset& dataset, const OpenedDataset& opened,
                     const std::optional<Collate>& collate) {
  Config recipe{{"dataset", to_config(dataset)},
                {"size", opened.reader->size()},
                {"contents", opened.files.contents},
                {"inodes", opened.files.inodes}};
  if (collate) recipe.set("collate", to_config(*collate));
  return {.native = to_bytes(recipe)};
}

std::unique_ptr<Producer> open_native(const Recipe& recipe) {
  const Config parts = config_from_bytes(recipe.native);
  const auto number = [&](const char* key) { return parts.get<std::uint64_t>(key); };
  const OpenedDataset opened = OpenedDataset::open(from_config<Dataset>(parts["dataset"]));
  opened.require_same(number("size"), {number("contents"), number("inodes")});
  const bool collates = parts.contains("collate");
  return native_producer(opened.reader,
                         collates ? from_config<Collate>(parts["collate"]).open() : nullptr);
}

std::unique_ptr<Producer> native_producer(std::shared_ptr<const DatasetReader> reader,
                                          CollateFunction collate) {
  return std::make_unique<NativeProducer>(std::move(reader), std::move(collate));
}

}  // namespace rankwise::data
