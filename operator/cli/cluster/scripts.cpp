#include "cli/cluster/scripts.h"

#include <algorithm>

#include "base/strformat.h"
#include "cli/manifest/schema.h"
#include "job/json.h"
#include "kube/files.h"

namespace rankwise::cli {
namespace {

constexpr const char* kFolder = "/rankwise-scripts";
constexpr const char* kVolume = "rankwise-scripts";
constexpr std::size_t kMaxBytes = std::size_t{1} << 20;

std::string base_name(const std::string& path) { return path.substr(path.rfind('/') + 1); }
std::string in_pod(const std::string& path) { return strformat("{}/{}", kFolder, base_name(path)); }

}  // namespace

Json script_config_map(const std::vector<std::string>& files) {
  Json map{{"apiVersion", "v1"}, {"kind", "ConfigMap"}, {"immutable", true}};
  std::size_t bytes = 0;
  for (const std::string& file : files) {
    const std::string content = kube::read_file(file, kMaxBytes);
    const std::string key = base_name(file);
    if (!matches(key, "^[-._A-Za-z0-9]+$")) {
      throw ConfigError(strformat(
          "a script's name may hold only letters, digits, '-', '_' and '.', unlike '{}'", key));
    }
    if (std::ranges::count(files, key, base_name) > 1)
      throw ConfigError("two scripts are named " + key);
    bytes += content.size();
    if (bytes > kMaxBytes) {
      throw ConfigError(
          "the scripts exceed the 1 MiB that a ConfigMap holds; put them in the image");
    }
    const bool is_text = Json::parse(Json(content).dump()) == Json(content);
    job::put(map, {is_text ? "data" : "binaryData", key},
             is_text ? content : kube::encode_base64(content));
  }
  return map;
}

std::vector<std::string> script_command(std::vector<std::string> command,
                                        const std::vector<std::string>& files) {
  const std::string& first = files.front();
  if (command.empty() || command.front().starts_with('-')) {
    command.insert(command.begin(), first);
    if (first.ends_with(".py")) command.insert(command.begin(), "python");
    if (first.ends_with(".sh") && !kube::read_file(first, kMaxBytes).starts_with("#!"))
      command.insert(command.begin(), "sh");
  }
  for (std::string& word : command) {
    const std::size_t value = word.starts_with('-') ? word.find('=') + 1 : 0;
    for (const std::string& file : files) {
      const std::string_view named = std::string_view(word).substr(value);
      if (named == file || named == base_name(file) || named == "./" + base_name(file))
        word.replace(value, word.npos, in_pod(file));
    }
  }
  if (join(command, " ").find(kFolder) == std::string::npos) {
    throw ConfigError(
        strformat("the command does not use the script: name it as a word of its own, or as {}",
                  in_pod(first)));
  }
  return command;
}

void mount_scripts(const std::string& config_map, Json& pod_spec, Json& container) {
  job::append(
      pod_spec, {"volumes"},
      {{"name", kVolume}, {"configMap", Json{{"name", config_map}, {"defaultMode", 0555}}}});
  job::append(container, {"volumeMounts"},
              {{"name", kVolume}, {"mountPath", kFolder}, {"readOnly", true}});
}

}  // namespace rankwise::cli
