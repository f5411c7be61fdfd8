#include "job/launcher_call.h"

#include <algorithm>
#include <set>

namespace rankwise::job {
namespace {

bool takes_no_value(const std::string& name) {
  static const std::set<std::string> switches{
      "standalone",    "no-python",   "module",       "m",
      "run-path",      "multi-gpu",   "cpu",          "debug",
      "no-local-rank", "force-multi", "same-network", "no-ssh",
      "quiet",         "q",           "no-ssh-check", "prefix-output"};
  return switches.contains(name) || name.starts_with("use-");
}

}  // namespace

LauncherCall LauncherCall::read(std::string_view kind, std::span<const CommandWord> arguments) {
  LauncherCall call{kind};
  for (auto word = arguments.begin(); word != arguments.end(); ++word) {
    if (word->text.starts_with('$') && !word->text.ends_with(".py")) {
      call.is_opaque = true;
      continue;
    }
    const std::size_t dashes = word->text.find_first_not_of('-');
    if (dashes == 0 || dashes == std::string::npos) break;
    const std::size_t equals = word->text.find('=');
    LauncherFlag flag{word->text.substr(dashes, equals - dashes), "", *word};
    std::ranges::replace(flag.name, '_', '-');
    if (equals != std::string::npos) {
      flag.value = word->text.substr(equals + 1);
    } else if (!takes_no_value(flag.name) && word + 1 != arguments.end() &&
               !word[1].text.starts_with('-') && !word[1].text.ends_with(".py")) {
      flag.word = *++word;
      flag.value = word->text;
    }
    call.flags.push_back(std::move(flag));
  }
  return call;
}

const LauncherFlag* LauncherCall::find(std::string_view name) const {
  const auto found = std::ranges::find(flags, name, &LauncherFlag::name);
  return found == flags.end() ? nullptr : &*found;
}

bool LauncherCall::is_local() const {
  return std::ranges::any_of(flags, [](const LauncherFlag& flag) {
    const bool is_count = flag.name == "nnodes" || flag.name == "num-machines";
    return flag.name == "standalone" || (is_count && (flag.value == "1" || flag.value == "1:1"));
  });
}

std::string LauncherCall::why_alone(int processes_per_node) const {
  const auto has = [this](std::string_view name) { return find(name) != nullptr; };
  if (is_local()) return "its launcher is told to stay on one node; leave that flag out";
  if (is_opaque) return "";
  if (kind == "deepspeed" && !has("no-ssh")) {
    return "deepspeed lacks --hostfile, --no_ssh, --node_rank and --master_addr; add them, or run "
           "`python SCRIPT`, which gets the rank variables";
  }
  // With one process, accelerate otherwise runs the script as it is, with no rank.
  const std::initializer_list<std::string_view> modes{"multi-gpu", "use-fsdp", "use-deepspeed",
                                                      "use-megatron-lm", "config-file"};
  if (kind == "accelerate" && processes_per_node == 1 &&
      !(has("machine-rank") && std::ranges::any_of(modes, has))) {
    return "accelerate launch lacks --multi_gpu, --num_machines and --machine_rank; add them, or "
           "run `python SCRIPT`, which gets the rank variables";
  }
  return "";
}

}  // namespace rankwise::job
