#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "job/json.h"

/// Readers of a TrainingJob's `spec`, shared by parsing, validation and rendering.
namespace rankwise::job {

/// Null if `containerName` names none.
const Json& training_container(const Json& spec);
/// Its `command`, then its `args`.
std::vector<std::string> command_line(const Json& container);
std::string gpu_resource(const Json& spec);
/// The training container's limit of that resource, or null.
const Json& gpu_limit(const Json& spec);

bool is_port_variable(std::string_view name);
/// The port that an entry of `env` gives literally, if it leaves room for its two neighbours.
std::optional<int> port_of(const Json& variable);

/// The five axes, slowest first.
std::vector<std::string> axis_order(const Json& spec);
int axis_size(const Json& spec, std::string_view axis);
/// The ranks of one data replica: the product of the other axes.
std::int64_t replica_size(const Json& spec);

/// The node counts that an elastic job may have, in order.
std::vector<int> allowed_sizes(const Json& spec, std::int64_t processes_per_node);

}  // namespace rankwise::job
