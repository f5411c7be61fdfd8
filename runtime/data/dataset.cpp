#include "rankwise/dataset.h"

#include <algorithm>
#include <map>

#include "base/strformat.h"
#include "data/describe.h"
#include "data/order/mix.h"

namespace rankwise {
namespace {

/// Filled before `main`, in the same order in every process of one program.
template <class Product>
class Registry {
 public:
  using Factory = Product (*)(const Config&);

  static std::string add(std::string type, Factory factory) {
    // Types in the anonymous namespaces of two files can have one name.
    while (!factories().emplace(type, factory).second) type += '+';
    return type;
  }

  static Product open(const std::string& type, const Config& config) {
    const auto found = factories().find(type);
    if (found == factories().end()) {
      throw ConfigError(strformat(
          "this program has no type \"{}\": use dataset<T>() or collate<T>() once main has begun",
          type));
    }
    return found->second(config);
  }

 private:
  static auto& factories() {
    static std::map<std::string, Factory> instance;
    return instance;
  }
};

using Datasets = Registry<std::unique_ptr<DatasetReader>>;
using Collators = Registry<CollateFunction>;

std::vector<std::span<std::byte>> add_stacks(const Sample& first, std::size_t count,
                                             ArrayWriter& batch) {
  std::vector<std::span<std::byte>> stacks;
  for (const Array& array : first.arrays()) {
    Shape shape = array.shape;
    shape.insert(shape.begin(), count);
    stacks.push_back(batch.add(array.name, array.dtype, std::move(shape)));
  }
  return stacks;
}

const Array& matching_array(const Sample& sample, const Array& model, std::size_t position) {
  // Several arrays may have no name, and only their positions tell them apart.
  const Array& in_place = sample.arrays()[position];
  const Array& array = in_place.name == model.name ? in_place : sample.array(model.name);
  if (array.dtype != model.dtype || array.shape != model.shape) {
    throw DataError(
        strformat("array \"{}\" is {} here and {} in the batch's first sample; give the loader a "
                  "collate type",
                  array.name, data::describe_array(array.dtype, array.shape),
                  data::describe_array(model.dtype, model.shape)));
  }
  return array;
}

void copy_row(const Sample& sample, const Sample& first, std::size_t row,
              std::span<const std::span<std::byte>> stacks) {
  if (sample.arrays().size() != stacks.size()) {
    throw DataError(strformat("it has {} arrays, but the batch's first sample has {}",
                              sample.arrays().size(), stacks.size()));
  }
  for (std::size_t i = 0; i < stacks.size(); ++i) {
    const std::span<std::byte> bytes = matching_array(sample, first.arrays()[i], i).bytes;
    std::copy_n(bytes.data(), bytes.size(), stacks[i].data() + row * bytes.size());
  }
}

}  // namespace

// The streams are hashed so that they differ from any that a trainer makes from the same seed.
Generator BatchRequest::sample_generator(std::uint64_t index) const {
  return Generator(seed, data::combine(epoch, 0)).split(index);
}

Generator BatchRequest::batch_generator() const {
  return Generator(seed, data::combine(epoch, 1)).split(data::combine(indices));
}

Sample DatasetReader::get(std::uint64_t /*index*/, Generator& /*rng*/) const {
  throw ConfigError(
      "a collate type or a blend needs get(index, rng), and this dataset has only fill");
}

void DatasetReader::fill(const BatchRequest& request, ArrayWriter& batch) const {
  const auto make = [&](std::uint64_t index) {
    request.begin_sample(index);
    Generator rng = request.sample_generator(index);
    return get(index, rng);
  };
  if (request.indices.empty()) return;
  const Sample first = make(request.indices[0]);
  const auto stacks = add_stacks(first, request.indices.size(), batch);
  copy_row(first, first, 0, stacks);
  for (std::size_t row = 1; row < request.indices.size(); ++row) {
    copy_row(make(request.indices[row]), first, row, stacks);
  }
}

std::unique_ptr<DatasetReader> Dataset::open() const { return Datasets::open(type, config); }
CollateFunction Collate::open() const { return Collators::open(type, config); }

std::string detail::register_dataset(const char* type, Datasets::Factory factory) {
  return Datasets::add(type, factory);
}

std::string detail::register_collate(const char* type, Collators::Factory factory) {
  return Collators::add(type, factory);
}

}  // namespace rankwise
