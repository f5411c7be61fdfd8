#include <algorithm>

#include "base/environment.h"
#include "base/strformat.h"
#include "rankwise/error.h"
#include "rankwise/topology.h"

namespace rankwise {
namespace {

constexpr std::array<std::string_view, 5> kAxisNames = {"pipeline", "data", "sharding", "context",
                                                        "tensor"};

// Each missing axis goes before the first one that follows it in the default order.
void complete_order(std::vector<Axis>& order) {
  for (const Axis axis : TopologyOptions{}.order) {
    if (std::ranges::count(order, axis) > 0) continue;
    order.insert(std::ranges::find_if(order, [&](Axis other) { return other > axis; }), axis);
  }
}

}  // namespace

std::string_view name_of(Axis axis) { return kAxisNames.at(static_cast<int>(axis)); }

Axis parse_axis(std::string_view name) {
  const auto* found = std::ranges::find(kAxisNames, name);
  if (found == kAxisNames.end()) {
    throw ConfigError(strformat(
        "topology: an axis must be pipeline, data, sharding, context or tensor, got '{:.40}'",
        name));
  }
  return static_cast<Axis>(found - kAxisNames.begin());
}

Topology Topology::parse(std::string_view text, int world_size) {
  Coordinates sizes{.pipeline = 1, .data = 0, .sharding = 1, .context = 1, .tensor = 1};
  std::vector<Axis> order;
  for (std::size_t start = 0; !text.empty() && start <= text.size();) {
    const std::string_view entry = text.substr(start, text.find(',', start) - start);
    start += entry.size() + 1;
    const std::size_t equals = entry.find('=');
    if (equals == std::string_view::npos) {
      throw ConfigError(strformat("topology: expected AXIS=SIZE, got '{:.40}'", entry));
    }
    const Axis axis = order.emplace_back(parse_axis(entry.substr(0, equals)));
    sizes[axis] = static_cast<int>(parse_integer(strformat("topology: {}", name_of(axis)),
                                                 entry.substr(equals + 1), 1, kMaxWorldSize));
  }
  complete_order(order);
  Topology topology(
      {world_size, sizes.tensor, sizes.pipeline, sizes.context, sizes.sharding, order});
  if (sizes.data != 0 && sizes.data != topology.size(Axis::data)) {
    throw ConfigError(
        strformat("topology: '{}' does not describe a world size of {}", text, world_size));
  }
  return topology;
}

std::string Topology::to_string() const {
  std::string text;
  for (const Axis axis : order_) {
    text += strformat("{}{}={}", text.empty() ? "" : ",", name_of(axis), sizes_[axis]);
  }
  return text;
}

}  // namespace rankwise
