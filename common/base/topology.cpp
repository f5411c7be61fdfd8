#include "rankwise/topology.h"

#include <algorithm>

#include "base/strformat.h"
#include "rankwise/error.h"

namespace rankwise {
namespace {

constexpr std::array kAxes = {Axis::pipeline, Axis::data, Axis::sharding, Axis::context,
                              Axis::tensor};
constexpr std::array kMembers = {&Coordinates::pipeline, &Coordinates::data, &Coordinates::sharding,
                                 &Coordinates::context, &Coordinates::tensor};

void check_size(std::string_view name, int size) {
  if (size < 1 || size > Topology::kMaxWorldSize) {
    throw ConfigError(strformat("topology: {} must be from 1 to {}, got {}", name,
                                Topology::kMaxWorldSize, size));
  }
}

Coordinates checked_sizes(const TopologyOptions& options) {
  check_size("world_size", options.world_size);
  Coordinates sizes{options.pipeline, 1, options.sharding, options.context, options.tensor};
  int rest = options.world_size;
  for (const Axis axis : kAxes) {
    check_size(name_of(axis), sizes[axis]);
    if (rest % sizes[axis] != 0) {
      throw ConfigError(strformat(
          "topology: a world size of {} is not a multiple of tensor {} x pipeline {} x context {} "
          "x sharding {}",
          options.world_size, options.tensor, options.pipeline, options.context, options.sharding));
    }
    rest /= sizes[axis];
  }
  sizes.data = rest;
  return sizes;
}

std::array<Axis, 5> checked_order(const std::vector<Axis>& order) {
  for (const Axis axis : kAxes) {
    if (const auto count = std::ranges::count(order, axis); count != 1) {
      throw ConfigError(strformat("topology: order must name each axis once, but names {} {} times",
                                  name_of(axis), count));
    }
  }
  std::array<Axis, 5> result{};
  std::copy_n(order.begin(), result.size(), result.begin());
  return result;
}

}  // namespace

int& Coordinates::operator[](Axis axis) { return this->*kMembers.at(static_cast<int>(axis)); }

int Coordinates::operator[](Axis axis) const { return this->*kMembers.at(static_cast<int>(axis)); }

Topology::Topology(const TopologyOptions& options)
    : world_size_(options.world_size),
      sizes_(checked_sizes(options)),
      order_(checked_order(options.order)) {}

Coordinates Topology::coordinates(int rank) const {
  if (rank < 0 || rank >= world_size_) {
    throw ConfigError(
        strformat("topology: rank must be from 0 to {}, got {}", world_size_ - 1, rank));
  }
  Coordinates result;
  int stride = world_size_;
  for (const Axis axis : order_) {
    stride /= sizes_[axis];
    result[axis] = rank / stride % sizes_[axis];
  }
  return result;
}

int Topology::rank_at(const Coordinates& coordinates) const {
  int rank = 0;
  for (const Axis axis : order_) {
    if (coordinates[axis] < 0 || coordinates[axis] >= sizes_[axis]) {
      throw ConfigError(strformat("topology: the {} coordinate must be from 0 to {}, got {}",
                                  name_of(axis), sizes_[axis] - 1, coordinates[axis]));
    }
    rank = rank * sizes_[axis] + coordinates[axis];
  }
  return rank;
}

int Topology::replica(int rank) const {
  const Coordinates place = coordinates(rank);
  return place.data * sizes_.sharding + place.sharding;
}

std::vector<int> Topology::group(int rank, const std::vector<Axis>& axes) const {
  const Coordinates place = coordinates(rank);
  // Ranks are built digit by digit, slowest first, which leaves them ascending.
  std::vector<int> ranks = {0};
  for (const Axis axis : order_) {
    const bool varies = std::ranges::count(axes, axis) > 0;
    const int first = varies ? 0 : place[axis];
    const int end = varies ? sizes_[axis] : first + 1;
    std::vector<int> longer;
    for (const int prefix : ranks) {
      for (int digit = first; digit < end; ++digit) longer.push_back(prefix * sizes_[axis] + digit);
    }
    ranks = std::move(longer);
  }
  return ranks;
}

std::vector<std::vector<int>> Topology::groups(const std::vector<Axis>& axes) const {
  std::vector<std::vector<int>> result;
  for (int rank = 0; rank < world_size_; ++rank) {
    const Coordinates place = coordinates(rank);
    if (std::ranges::all_of(axes, [&](Axis axis) { return place[axis] == 0; })) {
      result.push_back(group(rank, axes));
    }
  }
  return result;
}

}  // namespace rankwise
