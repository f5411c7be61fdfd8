#include <algorithm>

#include "base/config_formats.h"
#include "base/strformat.h"
#include "rankwise/process_state.h"
#include "state/core.h"
#include "state/rendezvous.h"
#include "state/shared_reads.h"

namespace rankwise {

void ProcessState::wait_for_everyone(std::optional<Seconds> timeout) const {
  Core& core = Core::get();
  store::Call call = core.call("wait_for_everyone", has_new_shared_reads() ? "reads" : "");
  if (timeout) call.timeout = checked_timeout("the timeout", *timeout);
  if (!core.link.pick(call).empty()) compare_shared_reads();
}

std::string ProcessState::broadcast_bytes(std::string_view bytes, int root) const {
  if (root < 0 || root >= world_size()) {
    throw ConfigError(strformat("root must be from 0 to {}, got {}", world_size() - 1, root));
  }
  Core& core = Core::get();
  return core.link.pick(
      core.call(strformat("broadcast(root={})", root), rank() == root ? bytes : ""));
}

std::vector<std::string> ProcessState::all_gather_bytes(std::string_view bytes) const {
  Core& core = Core::get();
  const std::string marked = std::string(bytes) + static_cast<char>(has_new_shared_reads());
  std::vector<std::string> values = core.link.gather(core.call("all_gather", marked));
  if (std::ranges::any_of(values, [](const std::string& value) { return value.back() != 0; })) {
    compare_shared_reads();
  }
  for (std::string& value : values) value.pop_back();
  return values;
}

Config ProcessState::broadcast(const Config& value, int root) const {
  return config_from_bytes(broadcast_bytes(rank() == root ? to_bytes(value) : "", root));
}

std::vector<Config> ProcessState::all_gather(const Config& value) const {
  std::vector<Config> values;
  for (const std::string& bytes : all_gather_bytes(to_bytes(value))) {
    values.push_back(config_from_bytes(bytes));
  }
  return values;
}

std::vector<std::string> exchange(std::string_view purpose, const std::vector<int>& members,
                                  std::string_view bytes, Seconds timeout) {
  Core& core = Core::get();
  const Identity& identity = core.settings.identity;
  std::vector<int> sorted = members;
  std::ranges::sort(sorted);
  if (!std::ranges::binary_search(sorted, identity.rank) || sorted.front() < 0 ||
      sorted.back() >= identity.world_size || std::ranges::adjacent_find(sorted) != sorted.end()) {
    throw ConfigError(
        strformat("the members of {} must be different ranks below {}, rank {} included", purpose,
                  identity.world_size, identity.rank));
  }
  // Spelling out the whole world would make every message as long as the job is large.
  const bool is_world = members == sorted && std::ssize(members) == identity.world_size;
  return core.link.gather({purpose, bytes, is_world ? std::vector<int>() : members, timeout});
}

std::string own_address() {
  Core& core = Core::get();
  return core.link.own_address(core.timeout);
}

}  // namespace rankwise
