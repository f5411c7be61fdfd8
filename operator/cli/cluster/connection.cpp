#include "cli/cluster/connection.h"

#include "base/strformat.h"
#include "cli/manifest/suggest.h"
#include "rankwise/version.h"

namespace rankwise::cli {
namespace {

kube::ClusterConfig config_of(const CommonOptions& common) {
  kube::ClusterConfig config = kube::load_cluster_config(common.cluster);
  if (!common.as_user.empty()) config.impersonate = common.as_user;
  return config;
}

std::string job_name(const std::string& argument) {
  const auto slash = argument.find('/');
  const std::string kind = argument.substr(0, std::min(slash, argument.find('.')));
  if (slash != argument.npos && kind != "tj" && kind != "trainingjob" && kind != job::kPlural) {
    throw ConfigError(strformat("'{}' is not a TrainingJob", argument));
  }
  std::string name = argument.substr(slash + 1);
  if (name.empty()) throw ConfigError("the job's name is empty");
  return name;
}

}  // namespace

Connection::Connection(const CommonOptions& common)
    : client(config_of(common), {.user_agent = strformat("kubectl-rankwise/{}", version())}),
      ns(common.ns.empty() ? client.default_namespace() : common.ns) {}

Json Connection::get_job(const std::string& argument) const {
  const std::string name = job_name(argument);
  if (Json found = client.find({kJobs, ns, name}); !found.is_null()) return found;
  std::string near;
  try {
    near = closest(name, names_of({kJobs, ns}));
  } catch (const kube::ApiError& error) {
    if (error.is_not_found()) explain_and_throw(error);
  }
  throw Error(strformat("there is no TrainingJob '{}' in the namespace {}{}", name, ns,
                        near.empty() ? "" : "; did you mean '" + near + "'?"));
}

std::vector<std::string> Connection::names_of(const kube::Target& collection) const {
  std::vector<std::string> names;
  client.list(collection, {},
              [&](const Json& item) { names.push_back(text_at(item, "metadata", "name")); });
  return names;
}

void explain_and_throw(const kube::ApiError& error) {
  const bool names_an_object = std::string_view(error.what()).ends_with("\" not found");
  if (!error.is_not_found() || names_an_object) throw kube::ApiError(error);
  throw Error("this cluster does not know TrainingJobs: install the Rankwise chart first");
}

}  // namespace rankwise::cli
