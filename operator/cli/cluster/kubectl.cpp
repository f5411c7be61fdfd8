#include "cli/cluster/kubectl.h"

namespace rankwise::cli {

std::vector<std::string> kubectl_exec(const CommonOptions& common, const Connection& connection,
                                      const PodView& pod, const std::vector<std::string>& flags,
                                      const std::vector<std::string>& command) {
  std::vector<std::string> words{"kubectl", "exec", "--namespace=" + connection.ns,
                                 "--container=" + pod.container};
  if (!common.cluster.kubeconfig.empty())
    words.push_back("--kubeconfig=" + common.cluster.kubeconfig);
  if (!common.cluster.context.empty()) words.push_back("--context=" + common.cluster.context);
  if (!common.as_user.empty()) words.push_back("--as=" + common.as_user);
  words.insert(words.end(), flags.begin(), flags.end());
  words.insert(words.end(), {pod.name, "--"});
  words.insert(words.end(), command.begin(), command.end());
  return words;
}

}  // namespace rankwise::cli
