#include "job/manifest.h"

#include <algorithm>
#include <charconv>

#include "protocol/roster.h"
#include "protocol/variables.h"

namespace rankwise::job {

const Json& training_container(const Json& spec) {
  const Json& containers = member(spec, "template", "spec", "containers");
  const std::string name = text_at(spec, "containerName");
  const bool takes_first = name.empty() && containers.is_list() && !containers.list().empty();
  return takes_first ? containers.list().front() : find_item(containers, "name", name);
}

std::vector<std::string> command_line(const Json& container) {
  std::vector<std::string> line = strings_of(member(container, "command"));
  std::ranges::move(strings_of(member(container, "args")), std::back_inserter(line));
  return line;
}

std::string gpu_resource(const Json& spec) {
  const std::string name = text_at(spec, "gpuResource");
  return name.empty() ? "nvidia.com/gpu" : name;
}

const Json& gpu_limit(const Json& spec) {
  const std::string name = gpu_resource(spec);
  return member(training_container(spec), "resources", "limits", std::string_view(name));
}

bool is_port_variable(std::string_view name) {
  return name == protocol::kMasterPort || name == protocol::kAgentPort;
}

std::optional<int> port_of(const Json& variable) {
  const std::string text = text_at(variable, "value");
  const char* const end = text.data() + text.size();
  const char* const digits = text.data() + (text.starts_with('+') ? 1 : 0);  // as CEL reads it
  int port = 0;
  const bool is_number = std::from_chars(digits, end, port).ptr == end;
  return is_number && port >= 2 && port <= 65534 ? std::optional(port) : std::nullopt;
}

std::vector<std::string> axis_order(const Json& spec) {
  const Json& order = member(spec, "parallelism", "order");
  if (order.is_null()) return {"pipeline", "data", "sharding", "context", "tensor"};
  return strings_of(order);
}

int axis_size(const Json& spec, std::string_view axis) {
  return std::clamp(int_of(member(spec, "parallelism", axis)).value_or(1), 1, 16384);
}

std::int64_t replica_size(const Json& spec) {
  std::int64_t size = 1;
  for (const char* axis : {"tensor", "pipeline", "context", "sharding"}) {
    size *= axis_size(spec, axis);
  }
  return size;
}

std::vector<int> allowed_sizes(const Json& spec, std::int64_t processes_per_node) {
  const Json& listed = member(spec, "elastic", "sizes");
  const int most = std::min(int_of(member(spec, "nodes")).value_or(1), protocol::kMaxElasticNodes);
  std::vector<int> sizes;
  for (int nodes = std::max(int_of(member(spec, "elastic", "minNodes")).value_or(1), 1);
       nodes <= most; ++nodes) {
    const bool is_listed =
        !listed.is_list() || std::ranges::count(listed.list(), nodes, int_of) > 0;
    if (is_listed && nodes * processes_per_node % replica_size(spec) == 0) sizes.push_back(nodes);
  }
  return sizes;
}

}  // namespace rankwise::job
