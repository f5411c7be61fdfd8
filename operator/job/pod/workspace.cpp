#include "job/names.h"
#include "job/pod/parts.h"
#include "protocol/code.h"

namespace rankwise::job {

const std::optional<protocol::Code>& code_of(const Job& job, const SetRecord& set) {
  return set.roster ? set.roster->code : job.spec.code;
}

void add_workspace(PodDraft& pod, const protocol::Code& code) {
  Json::List sources;
  for (int part = 0; part < code.parts && !code.version.empty(); ++part) {
    // Optional, since the Secrets go after a push, and the kubelet goes on looking for them.
    const Json item{{"key", "part"}, {"path", std::to_string(part)}};
    sources.push_back({{"secret",
                        {{"name", code_part_name(code.version, part)},
                         {"optional", true},
                         {"items", Json::List{item}}}}});
  }
  put(pod.metadata, {"annotations", kCodeAnnotation}, code.version);
  append(pod.spec, {"volumes"}, {{"name", "rankwise-code"}, {"projected", {{"sources", sources}}}});
  append(pod.spec, {"volumes"}, {{"name", "rankwise-workspace"}, {"emptyDir", Json::Map()}});
  append(pod.trainer, {"volumeMounts"},
         {{"name", "rankwise-code"}, {"mountPath", protocol::kCodeFolder}, {"readOnly", true}});
  append(pod.trainer, {"volumeMounts"},
         {{"name", "rankwise-workspace"}, {"mountPath", protocol::kWorkspaceFolder}});
  pod.trainer.set("workingDir", protocol::kWorkspaceFolder);
}

}  // namespace rankwise::job
