#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

namespace rankwise {

/// A kind of parallelism.
enum class Axis { pipeline, data, sharding, context, tensor };

std::string_view name_of(Axis axis);
/// The reverse of name_of. Throws a ConfigError that lists the names.
Axis parse_axis(std::string_view name);

/// A rank's place along each axis.
struct Coordinates {
  int pipeline = 0;
  int data = 0;
  int sharding = 0;
  int context = 0;
  int tensor = 0;

  int& operator[](Axis axis);
  int operator[](Axis axis) const;
  bool operator==(const Coordinates&) const = default;
};

struct TopologyOptions {
  int world_size = 1;
  /// Data parallelism takes what these four leave.
  int tensor = 1;
  int pipeline = 1;
  int context = 1;
  int sharding = 1;
  /// Every axis once, slowest first: neighbouring ranks differ along the last.
  std::vector<Axis> order = {Axis::pipeline, Axis::data, Axis::sharding, Axis::context,
                             Axis::tensor};
};

/// How ranks are laid out over the five axes.
///
///     Topology topology({.world_size = 8, .tensor = 2, .pipeline = 2});
///     topology.group(5, {Axis::tensor});  // {4, 5}
///
/// An immutable value. A shape that does not fit, or a rank outside it, throws ConfigError.
class Topology {
 public:
  static constexpr int kMaxWorldSize = 1 << 24;

  /// One rank.
  Topology() : Topology(TopologyOptions{}) {}
  explicit Topology(const TopologyOptions& options);

  /// Reads what to_string writes, and checks that it describes `world_size` ranks. An axis that is
  /// left out has size 1, except data, which takes the rest.
  static Topology parse(std::string_view text, int world_size);
  /// As in RANKWISE_TOPOLOGY: "pipeline=2,data=2,sharding=1,context=1,tensor=2".
  std::string to_string() const;

  int world_size() const { return world_size_; }
  int size(Axis axis) const { return sizes_[axis]; }
  const std::array<Axis, 5>& order() const { return order_; }

  Coordinates coordinates(int rank) const;
  int rank_at(const Coordinates& coordinates) const;

  /// Data times sharding: how many different slices of a batch the ranks work on.
  int replicas() const { return sizes_.data * sizes_.sharding; }
  /// Which of those slices `rank` works on.
  int replica(int rank) const;

  /// The ranks that differ from `rank` only along `axes`, ascending, `rank` included.
  std::vector<int> group(int rank, const std::vector<Axis>& axes) const;
  /// Every such group, ordered by first rank.
  std::vector<std::vector<int>> groups(const std::vector<Axis>& axes) const;

  bool operator==(const Topology&) const = default;

 private:
  int world_size_;
  Coordinates sizes_;
  std::array<Axis, 5> order_;
};

}  // namespace rankwise
