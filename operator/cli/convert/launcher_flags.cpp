#include "cli/convert/launcher_flags.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "base/strformat.h"
#include "job/launch.h"

namespace rankwise::cli {
namespace {

/// Empty to leave it as it is.
std::string variable_for(const job::LauncherFlag& flag, const job::LauncherCall& call,
                         const std::string& field, Draft& draft) {
  const auto& [name, value, word] = flag;
  const int nodes = draft.spec.get("nodes", 1);
  const bool is_address =
      name == "rdzv-endpoint" || name == "master-addr" || name == "main-process-ip";
  if (is_address && value.starts_with('$') && value.find("MASTER_ADDR") == value.npos) {
    draft.warn(field,
               strformat("the address {} is kept; it must be node 0's, $(MASTER_ADDR)", value));
  }
  if (value.empty() || value.find_first_of("$`") != value.npos || call.is_local()) return "";
  if (name == "node-rank" || name == "machine-rank") return "$(NODE_RANK)";
  if (name == "master-port") return "$(MASTER_PORT)";
  if (name == "nnodes") {
    const std::optional<int> count = literal_count(value);
    if (!count && !draft.spec.contains("elastic"))
      draft.warn(field, strformat("--nnodes {} becomes the job's {} nodes", value, nodes));
    if (count && count != nodes) {
      draft.fail(field, strformat("has --nnodes {} and {} pods; make them agree", value, nodes));
    }
    return "$(NNODES)";
  }
  const job::LauncherFlag* backend = call.find("rdzv-backend");
  const bool is_endpoint =
      name == "rdzv-endpoint" && (backend == nullptr || !backend->value.starts_with("etcd"));
  if (!is_endpoint && name != "master-addr" && name != "main-process-ip") return "";
  draft.warn(field, strformat("the address {} becomes node 0's", value));
  return is_endpoint ? "$(MASTER_ADDR):$(MASTER_PORT)" : "$(MASTER_ADDR)";
}

/// Returns whether all of them start that many.
bool take_process_count(const std::vector<job::LauncherCall>& calls, Draft& draft) {
  std::set<int> counts;
  for (const job::LauncherCall& call : calls) {
    const job::LauncherFlag* flag = call.find("nproc-per-node");
    if (flag != nullptr && literal_count(flag->value)) counts.insert(*literal_count(flag->value));
    const bool has_default = flag == nullptr && call.kind == "torchrun" && !call.is_opaque;
    // It reads PET_NPROC_PER_NODE, which must stay what it was.
    if (has_default && (draft.processes || draft.configures_torchrun)) return false;
    if (has_default) draft.processes = 1;
  }
  if (counts.empty() || (draft.processes == 1 && !draft.configures_torchrun)) return false;
  draft.processes = *counts.rbegin();
  return counts.size() == 1;
}

}  // namespace

std::optional<int> literal_count(const std::string& text) {
  int number = 0;
  const char* const end = text.data() + text.size();
  const bool is_count = std::from_chars(text.data(), end, number).ptr == end && number > 0;
  return is_count ? std::optional(number) : std::nullopt;
}

void adapt_launcher_flags(std::vector<std::string>& line, const std::string& field, Draft& draft) {
  std::vector<job::LauncherCall> calls = job::find_launchers(line);
  const bool has_one_count = take_process_count(calls, draft);
  // From the end, so that an edit moves nothing that is still to come.
  std::ranges::reverse(calls);
  for (job::LauncherCall& call : calls) {
    std::ranges::reverse(call.flags);
    for (const job::LauncherFlag& flag : call.flags) {
      const job::CommandWord& word = flag.word;
      if (!word.argument) continue;
      const bool is_count =
          flag.name == "nproc-per-node" && has_one_count && literal_count(flag.value);
      const std::string variable =
          is_count ? "$(NPROC_PER_NODE)" : variable_for(flag, call, field, draft);
      if (variable.empty()) continue;
      const std::string name = word.text.substr(0, word.text.size() - flag.value.size());
      line[*word.argument].replace(word.begin, word.end - word.begin, name + variable);
    }
  }
}

}  // namespace rankwise::cli
