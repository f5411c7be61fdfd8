#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <typeinfo>
#include <utility>

#include "rankwise/batch.h"
#include "rankwise/config.h"
#include "rankwise/generator.h"

namespace rankwise {

/// The samples that one batch is to hold.
struct BatchRequest {
  std::span<const std::uint64_t> indices;
  std::uint64_t seed = 0;
  std::uint64_t epoch = 0;
  /// Set by the loader; see `begin_sample`.
  std::atomic<std::uint64_t>* current_sample = nullptr;

  /// A function of the seed, the epoch and `index`.
  Generator sample_generator(std::uint64_t index) const;
  /// A function of the seed, the epoch and all the indices.
  Generator batch_generator() const;
  /// Says which sample is being made, so that an error or a crash is reported with its index.
  void begin_sample(std::uint64_t index) const {
    if (current_sample != nullptr) current_sample->store(index, std::memory_order_relaxed);
  }
};

/// A dataset of any type, constructed in this process. `dataset<T>` derives from it for you.
class DatasetReader {
 public:
  virtual ~DatasetReader() = default;
  virtual std::uint64_t size() const = 0;
  /// Throws ConfigError if the type has only `fill`.
  virtual Sample get(std::uint64_t index, Generator& rng) const;
  /// Stacks the results of `get` along a new first axis, unless the type has its own `fill`.
  virtual void fill(const BatchRequest& request, ArrayWriter& batch) const;
};

using CollateFunction = std::function<void(std::span<const Sample>, ArrayWriter&, Generator&)>;

/// How to construct a dataset in any process of this program. Made by `dataset<T>`.
struct Dataset {
  std::string type;
  Config config;

  std::unique_ptr<DatasetReader> open() const;
};

/// How to construct a collator in any process of this program. Made by `collate<T>`.
struct Collate {
  std::string type;
  Config config;

  CollateFunction open() const;
};

namespace detail {

template <class T>
T construct(const Config& config) {
  if constexpr (std::constructible_from<T, const Config&> && !std::is_aggregate_v<T>) {
    return T(config);
  } else {
    return T();
  }
}

template <class T>
class ReaderOf final : public DatasetReader {
  static constexpr bool kGets = requires(const T& t, Generator& rng) { t.get(0U, rng); };
  static constexpr bool kFills = requires(const T& t, const BatchRequest& request,
                                          ArrayWriter& batch) { t.fill(request, batch); };
  static_assert(kGets || kFills, "a dataset needs a const get(index, rng) or fill(request, batch)");

 public:
  explicit ReaderOf(const Config& config) : dataset_(construct<T>(config)) {}
  std::uint64_t size() const override { return dataset_.size(); }
  Sample get(std::uint64_t index, Generator& rng) const override {
    if constexpr (kGets) {
      return dataset_.get(index, rng);
    } else {
      return DatasetReader::get(index, rng);
    }
  }
  void fill(const BatchRequest& request, ArrayWriter& batch) const override {
    if constexpr (kFills) {
      dataset_.fill(request, batch);
    } else {
      DatasetReader::fill(request, batch);
    }
  }

 private:
  T dataset_;
};

std::string register_dataset(const char* type, std::unique_ptr<DatasetReader> (*)(const Config&));
std::string register_collate(const char* type, CollateFunction (*)(const Config&));

template <class T>
std::unique_ptr<DatasetReader> open_dataset(const Config& config) {
  return std::make_unique<ReaderOf<T>>(config);
}

template <class T>
CollateFunction open_collate(const Config& config) {
  const std::shared_ptr<const T> collator(new T(construct<T>(config)));
  return [collator](std::span<const Sample> samples, ArrayWriter& batch, Generator& rng) {
    (*collator)(samples, batch, rng);
  };
}

template <class T>
inline const std::string kDatasetType = register_dataset(typeid(T).name(), open_dataset<T>);
template <class T>
inline const std::string kCollateType = register_collate(typeid(T).name(), open_collate<T>);

}  // namespace detail

/// Names a dataset type, which is constructed from `config` in the trainer and in each worker:
///
///     struct Images {
///       explicit Images(const Config& config);
///       std::uint64_t size() const;
///       Sample get(std::uint64_t index, Generator& rng) const;
///       // Or, to write a whole batch straight into shared memory:
///       void fill(const BatchRequest& request, ArrayWriter& batch) const;
///     };
///
/// Mentioning it registers the type before `main`, so do not call it from a static initialiser.
template <class T>
Dataset dataset(Config config = {}) {
  return {detail::kDatasetType<T>, std::move(config)};
}

/// Names a type that turns samples into a batch, in the same way:
///
///     struct Pad {
///       explicit Pad(const Config& config);
///       void operator()(std::span<const Sample> samples, ArrayWriter& batch, Generator& rng)
///       const;
///     };
template <class T>
Collate collate(Config config = {}) {
  return {detail::kCollateType<T>, std::move(config)};
}

}  // namespace rankwise
