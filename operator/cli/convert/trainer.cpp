#include "cli/convert/trainer.h"

#include <algorithm>

#include "base/strformat.h"
#include "cli/convert/launcher_flags.h"
#include "cli/convert/rewrite.h"
#include "cli/manifest/schema.h"
#include "job/launch.h"
#include "job/manifest.h"
#include "job/validate.h"

namespace rankwise::cli {
namespace {

using Words = std::vector<std::string>;

/// Whether a job that sets the variable, and is otherwise sound, is refused.
bool is_reserved(const std::string& name) {
  const Json container{{"env", Json::List{Json{{"name", name}, {"value", "2"}}}}};
  Json probe{{"metadata", Json{{"name", "probe"}}}};
  job::append(probe, {"spec", "template", "spec", "containers"}, container);
  return !job::validate(probe).empty();
}

bool holds_pod_index(const Json& variable) {
  return text_at(variable, "valueFrom", "fieldRef", "fieldPath").find("job-completion-index") !=
             std::string::npos ||
         text_at(variable, "value") == "$(JOB_COMPLETION_INDEX)";
}

class Adapter {
 public:
  Adapter(Json container, const std::string& field, Draft& draft)
      : container_(std::move(container)), field_(field), draft_(draft), old_(draft.old_variables) {}

  Json run() {
    refuse_host_name_tests();
    take_variables();
    adapt_command();
    for (Json& variable : variables_) {
      if (member(variable, "value").is_string())
        variable.set("value", rewritten(text_at(variable, "value")));
    }
    job::put(container_, {"env"}, variables_.empty() ? Json() : Json(variables_));
    refuse_leftovers();
    return container_;
  }

 private:
  /// As in `[ $(hostname) = bert-master-0 ]`, which would never be true again.
  void refuse_host_name_tests() {
    const std::string role = "[-*](master|worker)([^-_A-Za-z]|-[0-9*]|$)|-node-0";
    const std::string named =
        draft_.master_host.empty() ? "" : "|[ \"']" + draft_.master_host + "([^.:]|$)";
    const std::string line = join(job::command_line(container_), " ");
    if (!matches(line, "(hostname|HOSTNAME)[^\n;&]*(" + role + named + ")")) return;
    draft_.fail(field_,
                "tests the pod's host name, which is now <job>-<node rank>; test $NODE_RANK");
  }

  void take_variables() {
    std::size_t index = 0;
    for (const Json& variable : items_at(container_, "env")) {
      const std::string name = text_at(variable, "name");
      const std::string field = strformat("{}.env[{}]", field_, index++);
      if (is_reserved(name)) {
        drop(name, holds_pod_index(variable) ? "$(NODE_RANK)" : text_at(variable, "value"), field);
      } else {
        variables_.push_back(
            holds_pod_index(variable) ? Json{{"name", name}, {"value", "$(NODE_RANK)"}} : variable);
      }
    }
    const std::string& name = draft_.index_variable;
    if (!is_reserved(name) && job::find_item(member(container_, "env"), "name", name).is_null()) {
      variables_.push_back({{"name", name}, {"value", "$(NODE_RANK)"}});
    }
  }

  void drop(const std::string& name, const std::string& value, const std::string& field) {
    draft_.warn(field, strformat("{} is dropped, because Rankwise sets it", name));
    const std::optional<int> number = literal_count(value);
    const bool is_size = number == draft_.spec.get("nodes", 1);
    if (name.ends_with("NPROC_PER_NODE") && number) draft_.processes = number;
    if (name.ends_with("NNODES") && number && !is_size) {
      draft_.fail(field, strformat("{} is {}, which is not the number of pods", name, value));
    }
    const bool is_per_rank = name == "RANK" || name.ends_with("WORLD_SIZE") ||
                             name == "LOCAL_RANK" || name == "GROUP_RANK";
    if (!is_per_rank || old_.contains(name)) return;  // the source's controller overrode it
    if (value.empty()) return draft_.fail(field, name + " has a value that cannot be carried over");
    old_[name] = name == "WORLD_SIZE" && is_size ? "$(NNODES)" : rewritten(value);
  }

  std::string rewritten(const std::string& text) const {
    std::string result = replace_references(text, old_);
    if (draft_.master_host.empty()) return result;
    return replace_host(std::move(result), draft_.master_host, draft_.domains, "$(MASTER_ADDR)");
  }

  void adapt_command() {
    Words line = job::command_line(container_);
    const auto command_size = std::ssize(items_at(container_, "command"));
    if (line.size() != command_size + items_at(container_, "args").size()) {
      draft_.refuse(field_, "every word of command and args must be text; quote the numbers");
    }
    for (std::string& word : line) word = rewritten(word);
    adapt_launcher_flags(line, field_, draft_);
    Words command(line.begin(), line.begin() + command_size);
    if (command_size < std::ssize(line))
      container_.set("args", Words(line.begin() + command_size, line.end()));

    const Words settings = choose_launch(command.empty() ? Words() : line);
    if (!command.empty()) {
      if (!settings.empty()) command.insert(command.begin(), "env");
      command.insert(command.begin() + 1, settings.begin(), settings.end());
      container_.set("command", command);
    } else if (!settings.empty()) {
      draft_.fail(field_,
                  strformat("needs a command: the image's entry point would no longer get {}",
                            join(settings, " ")));
    }
  }

  /// The source ran the command once in each pod, and so must we. Returns the old variables that
  /// the command would not otherwise get.
  Words choose_launch(const Words& line) {
    const std::string resource = job::gpu_resource(draft_.spec);
    const Json& limit = member(container_, "resources", "limits", std::string_view(resource));
    const int gpus =
        literal_count(limit.is_string() ? limit.as<std::string>() : limit.dump()).value_or(0);
    if (draft_.processes) draft_.spec.set("processesPerNode", *draft_.processes);
    const std::vector<job::LauncherCall> calls = job::find_launchers(line);
    if (!calls.empty()) check_defaults(calls.back(), line, gpus);
    if (!calls.empty() && !calls.front().is_in_shell) return {};  // it sets them for its ranks
    job::StringMap ours;
    if (calls.empty() && draft_.processes.value_or(gpus) <= 1) {
      ours = {{"RANK", "$(NODE_RANK)"}, {"WORLD_SIZE", "$(NNODES)"}, {"LOCAL_RANK", "0"}};
    } else if (calls.empty()) {
      draft_.spec.set("launch", line.empty() ? "Direct" : "Node");
      draft_.warn(field_, "still runs once in each pod, and must start the pod's ranks itself");
    }
    Words settings;
    for (const auto& [name, value] : old_) {
      if (ours[name] != value) settings.push_back(strformat("{}={}", name, value));
    }
    return settings;
  }

  /// What torchrun took from the source's controller, or lacked.
  void check_defaults(const job::LauncherCall& call, const Words& line, int gpus) {
    if (call.kind != "torchrun" || call.is_opaque) return;
    if (draft_.index_variable == "RANK" && gpus == 0 && !draft_.processes &&
        call.find("nproc-per-node") == nullptr) {
      draft_.warn(field_, "started a process for each CPU, and now one; set processesPerNode");
    }
    const bool knew_its_peers =
        draft_.configures_torchrun || call.find("nnodes") != nullptr ||
        !job::find_item(member(container_, "env"), "name", "PET_NNODES").is_null();
    if (knew_its_peers || draft_.spec.get("nodes", 1) == 1 ||
        !mentions(join(line, " "), draft_.index_variable))
      return;
    draft_.fail(field_, "ran a training of its own for each index; make a TrainingJob for each");
  }

  void refuse_leftovers() {
    const std::string text = container_.dump();
    if (!draft_.other_hosts.empty() && matches(text, draft_.other_hosts)) {
      draft_.fail(field_,
                  "names another pod's host, or builds a host's name; use $(MASTER_ADDR), or "
                  "<job>-<node rank>.<job>");
    }
    for (const char* name :
         {"PET_RDZV_ENDPOINT", "PET_RDZV_BACKEND", "PET_RDZV_ID", "PET_MAX_RESTARTS"}) {
      if (!mentions(text, name) ||
          !job::find_item(member(container_, "env"), "name", name).is_null())
        continue;
      draft_.fail(
          field_,
          strformat("uses {}, which Rankwise does not set; torchrun needs no rendezvous flags here",
                    name));
    }
  }

  Json container_;
  const std::string& field_;
  Draft& draft_;
  job::StringMap old_;
  Json::List variables_;
};

}  // namespace

Json adapt_trainer(Json container, const std::string& field, Draft& draft) {
  return Adapter(std::move(container), field, draft).run();
}

}  // namespace rankwise::cli
