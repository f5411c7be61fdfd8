#include "cli/cluster/job_from_flags.h"

#include <utf8.h>

#include <algorithm>

#include "base/strformat.h"
#include "cli/cluster/scripts.h"
#include "cli/manifest/schema.h"
#include "job/names.h"

namespace rankwise::cli {
namespace {

/// What the kubelet expands to exactly `text`.
std::string verbatim(const std::string& text) {
  if (!utf8::is_valid(text)) {
    throw ConfigError(
        strformat("Kubernetes cannot pass on '{:.80}', which is not UTF-8", harmless_line(text)));
  }
  std::string escaped;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '$' && (text[i + 1] == '$' || text[i + 1] == '(')) escaped += '$';
    escaped += text[i];
  }
  return escaped;
}

Json container_of(const SubmitOptions& options) {
  Json container{{"name", "trainer"}, {"image", options.image}};
  const auto command =
      options.scripts.empty() ? options.command : script_command(options.command, options.scripts);
  for (const std::string& word : command) job::append(container, {"command"}, verbatim(word));
  for (const std::string& variable : options.variables) {
    const auto equals = variable.find('=');
    if (equals == 0 || equals == variable.npos)
      throw ConfigError(strformat("--env takes NAME=VALUE, not '{}'", variable));
    job::append(
        container, {"env"},
        {{"name", variable.substr(0, equals)}, {"value", verbatim(variable.substr(equals + 1))}});
  }
  if (!options.cpu.empty()) job::put(container, {"resources", "requests", "cpu"}, options.cpu);
  if (!options.memory.empty())
    job::put(container, {"resources", "limits", "memory"}, options.memory);
  return container;
}

/// CLAIM:PATH or /HOST/FOLDER:PATH, and perhaps :ro.
void add_volume(const std::string& flag, Json& pod, Json& container) {
  const std::vector<std::string> parts = split(flag, ':');
  const bool is_read_only = parts.size() == 3 && parts[2] == "ro";
  if ((parts.size() != 2 && !is_read_only) || parts[0].empty() || parts[0].starts_with('.') ||
      !parts[1].starts_with('/')) {
    throw ConfigError(strformat(
        "--volume takes CLAIM:/PATH or /FOLDER/ON/EACH/MACHINE:/PATH, with :ro or not, unlike '{}'",
        flag));
  }
  const bool is_claim = !parts[0].starts_with('/');
  const char* kind = is_claim ? "persistentVolumeClaim" : "hostPath";
  const Json source =
      is_claim ? Json{{"claimName", parts[0]}} : Json{{"path", parts[0]}, {"type", "Directory"}};
  // A pod that has one claim as two volumes never starts.
  const Json::List& volumes = items_at(pod, "volumes");
  const auto known = std::ranges::find(
      volumes, source, [&](const Json& volume) { return member(volume, std::string_view(kind)); });
  const std::string name = strformat("volume-{}", known - volumes.begin());
  if (known == volumes.end()) job::append(pod, {"volumes"}, {{"name", name}, {kind, source}});
  Json mount{{"name", name}, {"mountPath", parts[1]}};
  if (is_read_only) mount.set("readOnly", true);
  job::append(container, {"volumeMounts"}, mount);
}

/// NAME for variables, or NAME:PATH for files.
void add_secret(const std::string& flag, Json& pod, Json& container) {
  const std::size_t colon = flag.find(':');
  const std::string secret = flag.substr(0, colon);
  if (!matches(secret, "^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$") ||
      (colon != flag.npos && flag[colon + 1] != '/')) {
    // Not quoted, in case it is the secret itself.
    throw ConfigError("--secret takes the name of a Secret in the namespace, or NAME:/PATH");
  }
  if (colon == flag.npos)
    return job::append(container, {"envFrom"}, {{"secretRef", {{"name", secret}}}});
  const std::string name = strformat("secret-{}", items_at(pod, "volumes").size());
  job::append(pod, {"volumes"}, {{"name", name}, {"secret", {{"secretName", secret}}}});
  job::append(container, {"volumeMounts"},
              {{"name", name}, {"mountPath", flag.substr(colon + 1)}, {"readOnly", true}});
}

/// Plain words need no shell, which an image may lack.
std::vector<std::string> setup_command(const std::string& line) {
  const bool is_plain = matches(line, "^[-+,./:@_A-Za-z0-9]+( [-+,./:=@_A-Za-z0-9]+)*$");
  return is_plain ? split(line, ' ') : std::vector<std::string>{"sh", "-c", verbatim(line)};
}

}  // namespace

Json job_of(const SubmitOptions& options, const std::string& config_map) {
  Json container = container_of(options);
  Json pod;
  for (const std::string& volume : options.volumes) add_volume(volume, pod, container);
  for (const std::string& secret : options.secrets) add_secret(secret, pod, container);
  if (!options.scripts.empty()) mount_scripts(config_map, pod, container);
  pod.set("containers", Json::List{container});
  Json spec{{"template", Json{{"spec", pod}}}};
  options.size.apply_to(spec);
  if (!options.launch.empty()) spec.set("launch", options.launch);
  if (!options.workdir.empty()) spec.set("workspace", Json::Map());
  if (!options.setup.empty()) job::put(spec, {"setup", "command"}, setup_command(options.setup));
  if (!options.preload.empty()) job::put(spec, {"restart", "preload"}, options.preload);
  if (options.seed) spec.set("seed", *options.seed);
  if (options.restart_limit) job::put(spec, {"restart", "limit"}, *options.restart_limit);
  Json object{{"apiVersion", job::kApiVersion},
              {"kind", job::kKind},
              {"metadata", Json{{"name", options.name}}},
              {"spec", spec}};
  for (const std::string& label : options.labels) {
    const std::size_t equals = label.find('=');
    if (equals == 0 || equals == label.npos)
      throw ConfigError(strformat("--label takes NAME=VALUE, not '{}'", label));
    job::put(object, {"metadata", "labels", label.substr(0, equals)}, label.substr(equals + 1));
  }
  if (!options.queue.empty())
    job::put(object, {"metadata", "labels", job::kKueueQueueLabel}, options.queue);
  return object;
}

}  // namespace rankwise::cli
