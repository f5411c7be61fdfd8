#include "cli/convert/trainer.h"

#include <algorithm>
#include <charconv>

#include "base/strformat.h"
#include "cli/convert/rewrite.h"
#include "job/launch.h"
#include "job/validate.h"

namespace rankwise::cli {
namespace {

using Words = std::vector<std::string>;

std::optional<int> literal_number(std::string text) {
  std::erase_if(text, [](char c) { return c == '"' || c == '\''; });
  int number = 0;
  const char* const end = text.data() + text.size();
  return std::from_chars(text.data(), end, number).ptr == end && number > 0 ? std::optional(number)
                                                                            : std::nullopt;
}

bool mentions(const std::string& text, std::string_view variable) {
  return rename_variable(text, variable, "") != text;
}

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
      : container_(std::move(container)),
        field_(field),
        draft_(draft),
        nodes_(draft.spec.get("nodes", 1)) {}

  Json run() {
    drop_reserved_variables();
    adapt_command();
    for (Json& variable : variables_) {
      if (member(variable, "value").is_string())
        variable.set("value", renamed(text_at(variable, "value")));
    }
    job::put(container_, {"env"}, variables_.empty() ? Json() : Json(variables_));
    return container_;
  }

 private:
  void drop_reserved_variables() {
    std::size_t index = 0;
    for (const Json& variable : items_at(container_, "env")) {
      const std::string name = text_at(variable, "name");
      const std::string field = strformat("{}.env[{}]", field_, index++);
      if (!is_reserved(name)) {
        variables_.push_back(
            holds_pod_index(variable) ? Json{{"name", name}, {"value", "$(NODE_RANK)"}} : variable);
        continue;
      }
      const std::optional<int> number = literal_number(text_at(variable, "value"));
      if (holds_pod_index(variable)) draft_.node_rank_variables.push_back(name);
      if (name == "WORLD_SIZE" && number == nodes_) draft_.node_count_variables.push_back(name);
      if (name.ends_with("NPROC_PER_NODE") && number) draft_.processes = number;
      draft_.warn(field, strformat("{} is dropped, because Rankwise sets it", name));
    }
  }

  std::string renamed(std::string text) const {
    for (const std::string& name : draft_.node_rank_variables)
      text = rename_variable(text, name, "NODE_RANK");
    for (const std::string& name : draft_.node_count_variables)
      text = rename_variable(text, name, "NNODES");
    if (draft_.master_host.empty()) return text;
    return replace_host(text, draft_.master_host, "$(MASTER_ADDR)");
  }

  void adapt_command() {
    Words line = job::strings_of(member(container_, "command"));
    const auto command_size = std::ssize(line);
    std::ranges::move(job::strings_of(member(container_, "args")), std::back_inserter(line));
    if (line.size() !=
        items_at(container_, "command").size() + items_at(container_, "args").size()) {
      draft_.refuse(field_, "every word of command and args must be text; quote the numbers");
    }
    const auto detected = command_size > 0 ? job::detect_launch(line) : std::nullopt;
    for (std::string& word : line) word = renamed(word);
    if (detected != job::Launch::ranks) adapt_launcher_flags(line);
    const auto split_at = line.begin() + command_size;
    if (command_size > 0) container_.set("command", Words(line.begin(), split_at));
    if (split_at != line.end()) container_.set("args", Words(split_at, line.end()));
    choose_launch(detected, command_size > 0);
  }

  /// Fixed values would go stale: the host names change, and `kubectl scale` changes the size.
  void adapt_launcher_flags(Words& line) {
    bool uses_etcd = false;
    rewrite_flag(line, "rdzv-backend", [&](const std::string& value) {
      uses_etcd = value.find("etcd") != value.npos;
      return value;
    });
    rewrite_flag(line, "node-rank", [&](const std::string& value) {
      return value == "0" || literal_number(value) ? std::string("$(NODE_RANK)") : value;
    });
    rewrite_flag(line, "nnodes", [&](const std::string& value) {
      if (mentions(value, "NNODES") || mentions(value, "PET_NNODES")) return value;
      if (literal_number(value) != nodes_)
        draft_.warn(field_, strformat("--nnodes {} becomes the job's {} nodes", value, nodes_));
      return std::string("$(NNODES)");
    });
    rewrite_flag(line, "master-addr",
                 [&](const std::string& value) { return towards_master(value, "$(MASTER_ADDR)"); });
    rewrite_flag(line, "rdzv-endpoint", [&](const std::string& value) {
      return uses_etcd ? value : towards_master(value, "$(MASTER_ADDR):$(MASTER_PORT)");
    });
    rewrite_flag(line, "master-port", [&](const std::string& value) {
      return literal_number(value) ? std::string("$(MASTER_PORT)") : value;
    });
    rewrite_flag(line, "nproc-per-node", [&](const std::string& value) {
      if (!literal_number(value)) return value;
      draft_.processes = literal_number(value);
      return std::string("$(NPROC_PER_NODE)");
    });
  }

  std::string towards_master(const std::string& value, const char* replacement) {
    if (mentions(value, "MASTER_ADDR") && value.find(':') == value.npos) return value;
    if (!mentions(value, "MASTER_ADDR"))
      draft_.warn(field_, strformat("the address {} becomes node 0's", value));
    return replacement;
  }

  /// The source ran the command once in each pod, and so must we.
  void choose_launch(std::optional<job::Launch> detected, bool has_command) {
    const Json& limit = member(container_, "resources", "limits", "nvidia.com/gpu");
    const int gpus =
        literal_number(limit.is_string() ? limit.as<std::string>() : limit.dump()).value_or(0);
    if (detected == job::Launch::ranks && !draft_.processes && gpus > 1) {
      draft_.processes = 1;
      draft_.warn(field_,
                  "stays one process in a pod; remove processesPerNode to get one for each GPU");
    }
    if (draft_.processes) draft_.spec.set("processesPerNode", *draft_.processes);
    if (detected == job::Launch::node || draft_.processes.value_or(gpus) <= 1) return;
    draft_.spec.set("launch", has_command ? "Node" : "Direct");
    draft_.warn(field_,
                "is taken to start the pod's ranks itself. Inside it, read NODE_RANK and NNODES: a "
                "pod has no RANK, and WORLD_SIZE counts processes");
  }

  Json container_;
  const std::string& field_;
  Draft& draft_;
  int nodes_;
  Json::List variables_;
};

}  // namespace

Json adapt_trainer(Json container, const std::string& field, Draft& draft) {
  return Adapter(std::move(container), field, draft).run();
}

}  // namespace rankwise::cli
