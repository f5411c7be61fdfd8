#include "manifests.h"

#include <fstream>
#include <sstream>

namespace rankwise::job {

Json patched(Json target, const Json& patch) {
  if (!patch.is_map()) return patch;
  if (!target.is_map()) target = Json::Map();
  for (const auto& [key, value] : patch.map()) {
    put(target, {key}, patched(member(target, key), value));
  }
  return target;
}

Json manifest(std::string_view spec, std::string_view container) {
  const Json trainer{
      {"name", "trainer"}, {"image", "my/image"}, {"command", Json::List{"python", "train.py"}}};
  Json job{{"apiVersion", "rankwise.dev/v1alpha1"},
           {"kind", "TrainingJob"},
           {"metadata",
            {{"name", "llama"}, {"namespace", "ml"}, {"uid", "1234abcd-uid"}, {"generation", 1}}}};
  append(job, {"spec", "template", "spec", "containers"}, patched(trainer, Json::parse(container)));
  return patched(job, {{"spec", Json::parse(spec)}});
}

Json read_data(const std::string& name) {
  std::ostringstream text;
  text << std::ifstream(FOLDER "/data/" + name).rdbuf();
  return Json::parse(text.str());
}

}  // namespace rankwise::job
