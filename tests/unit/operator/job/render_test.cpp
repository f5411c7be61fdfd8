#include "job/render.h"

#include <gmock/gmock.h>

#include "job/names.h"
#include "manifests.h"

namespace rankwise::job {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::IsSupersetOf;
using testing::Key;
using testing::Not;

std::vector<Json> rendered(const Json& job, const RenderOptions& options = {}) {
  std::vector<Json> objects;
  render(parse_job(job), options, [&](const Json& object) { objects.push_back(object); });
  return objects;
}

Json last_pod(const Json& job, RenderOptions options = {}) {
  options.agent_image = "agent:1";
  return rendered(job, options).back();
}

const Json& trainer_of(const Json& pod) {
  return find_item(pod["spec"]["containers"], "name", "trainer");
}

StringMap variables_of(const Json& pod) {
  StringMap variables;
  for (const Json& variable : items_at(trainer_of(pod), "env")) {
    EXPECT_TRUE(variables.emplace(text_at(variable, "name"), text_at(variable, "value")).second);
  }
  return variables;
}

TEST(Render, ASetIsAHeadlessServiceAndOnePodForEachNode) {
  const std::vector<Json> objects = rendered(manifest(R"({"nodes": 2})"));
  ASSERT_EQ(objects.size(), 3);
  EXPECT_EQ(
      objects[0]["spec"].dump(),
      R"({"clusterIP":"None","ports":[{"name":"tcp-master","port":29500,"targetPort":29500}],)"
      R"("publishNotReadyAddresses":true,)"
      R"("selector":{"rankwise.dev/job":"llama","rankwise.dev/set":"0"}})");
  const Json& pod = objects[2];
  EXPECT_EQ(text_at(pod, "metadata", "name"), "llama-0-1");
  EXPECT_EQ(text_at(pod, "spec", "hostname") + "." + text_at(pod, "spec", "subdomain"),
            "llama-1.llama");
  EXPECT_EQ(text_at(pod, "spec", "restartPolicy"), "Never");
  EXPECT_EQ(string_map_of(pod["metadata"]["labels"]),
            (StringMap{{kJobLabel, "llama"},
                       {kSetLabel, "0"},
                       {kNodeRankLabel, "1"},
                       {"sidecar.istio.io/inject", "false"}}));
}

TEST(Render, OurVariablesPrecedeTheTemplatesAndAdoptItsPort) {
  const Json pod = last_pod(manifest(
      R"({"nodes": 2, "gpusPerNode": 4, "seed": 7, "backend": "NCCL", "parallelism": {"tensor": 2}})",
      R"json({"env": [{"name": "MASTER_PORT", "value": "1234"}, {"name": "X", "value": "$(NODE_RANK)"}]})json"));
  EXPECT_EQ(variables_of(pod),
            (StringMap{{"MASTER_ADDR", "llama-0.llama"},
                       {"PET_MASTER_ADDR", "llama-0.llama"},
                       {"MASTER_PORT", "1234"},
                       {"PET_MASTER_PORT", "1234"},
                       {"RANKWISE_MEMBER_PORT", "1233"},
                       {"RANKWISE_MACHINE", ""},
                       {"NODE_RANK", "1"},
                       {"PET_NODE_RANK", "1"},
                       {"NNODES", "2"},
                       {"PET_NNODES", "2"},
                       {"NPROC_PER_NODE", "4"},
                       {"PET_NPROC_PER_NODE", "4"},
                       {"WORLD_SIZE", "8"},
                       {"RANKWISE_SEED", "7"},
                       {"RANKWISE_TOPOLOGY", "pipeline=1,data=4,sharding=1,context=1,tensor=2"},
                       {"RANKWISE_BACKEND", "nccl"},
                       {"RANKWISE_ATTEMPT", "0"},
                       {"RANKWISE_SET", "1234abcd/0"},
                       {"RANKWISE_JOB", "ml/llama"},
                       {"RANKWISE_JOB_NAME", "llama"},
                       {"RANKWISE_EPHEMERAL_MOUNTS", "/dev/shm:/.rankwise/cache"},
                       {"RANKWISE_TOKEN", ""},
                       {"X", "$(NODE_RANK)"}}));
  EXPECT_EQ(text_at(items_at(trainer_of(pod), "env").back(), "name"), "X");
  EXPECT_EQ(text_at(trainer_of(pod), "resources", "limits", "nvidia.com/gpu"), "4");
}

TEST(Render, RankIsSetOnlyWhereAPodIsOneRank) {
  EXPECT_THAT(variables_of(last_pod(manifest(R"({"nodes": 3})"))),
              IsSupersetOf(StringMap{{"RANK", "2"}, {"LOCAL_RANK", "0"}}));
  EXPECT_THAT(variables_of(last_pod(manifest(R"({"launch": "Node"})"))),
              Not(Contains(Key("RANK"))));
}

TEST(Render, TheAgentWrapsTheCommandAndDirectHasNone) {
  const char* const container = R"({"args": ["--fast"], "resources": {"limits": {"cpu": 8}}})";
  const Json pod = last_pod(manifest("{}", container), {.agent_pull_secrets = {"registry"}});
  const std::vector<std::string> command = strings_of(trainer_of(pod)["command"]);
  EXPECT_EQ(command.front(), "/.rankwise/bin/rankwise");
  EXPECT_THAT(std::vector(command.end() - 2, command.end()), ElementsAre("python", "train.py"));
  EXPECT_THAT(strings_of(trainer_of(pod)["args"]), ElementsAre("--fast"));
  EXPECT_EQ(items_at(pod, "spec", "initContainers").at(0)["resources"].dump(),
            R"({"limits":{"cpu":"7999m"},"requests":{"cpu":"7999m"}})");
  EXPECT_EQ(pod["spec"]["imagePullSecrets"].dump(), R"([{"name":"registry"}])");

  const Json direct = last_pod(manifest(R"({"launch": "Direct"})"));
  EXPECT_THAT(strings_of(trainer_of(direct)["command"]), ElementsAre("python", "train.py"));
  EXPECT_FALSE(direct["spec"].contains("initContainers"));
}

TEST(Render, WhatTheTemplateChoseStays) {
  const Json pod =
      last_pod(manifest(R"({"launch": "Direct", "containerName": "trainer", "template": {
      "metadata": {"annotations": {"sidecar.istio.io/inject": "true"}},
      "spec": {"hostNetwork": true, "containers": [{"name": "sidecar"},
        {"name": "trainer", "volumeMounts": [{"name": "own", "mountPath": "/dev/shm"}]}]}}})"));
  EXPECT_FALSE(pod["metadata"]["labels"].contains("sidecar.istio.io/inject"));
  EXPECT_FALSE(pod["spec"].contains("volumes"));
  EXPECT_EQ(items_at(pod, "spec", "containers").at(0).dump(),
            R"({"env":[{"name":"NVIDIA_VISIBLE_DEVICES","value":"void"}],"name":"sidecar"})");
  EXPECT_EQ(text_at(pod, "spec", "dnsPolicy"), "ClusterFirstWithHostNet");
}

TEST(Render, OnlyKueuesMetadataPassesFromTheJobAndEachSetIsAGroup) {
  Json job = manifest(R"({"nodes": 2})");
  put(job, {"metadata", "labels"}, {{kKueueQueueLabel, "team"}, {"owner", "me"}});
  put(job, {"status", "set"}, {{"number", 4}, {"state", "Ended"}});
  const Json metadata = last_pod(job)["metadata"];
  EXPECT_FALSE(metadata["labels"].contains("owner"));
  EXPECT_THAT(string_map_of(metadata["labels"]),
              IsSupersetOf(StringMap{{kKueueQueueLabel, "team"},
                                     {"kueue.x-k8s.io/pod-group-name", "llama-1234abcd-5"}}));
  EXPECT_THAT(string_map_of(metadata["annotations"]),
              IsSupersetOf(StringMap{{"kueue.x-k8s.io/pod-group-total-count", "2"},
                                     {"kueue.x-k8s.io/retriable-in-group", "false"}}));
}

TEST(Render, OnlyAContainerThatAsksForNoGpuHasThemHidden) {
  for (const char* container : {R"({"resources": {"limits": {"nvidia.com/mig-1g.5gb": 1}}})",
                                R"({"resources": {"claims": [{"name": "gpu"}]}})"}) {
    EXPECT_THAT(variables_of(last_pod(manifest("{}", container))),
                Not(Contains(Key("NVIDIA_VISIBLE_DEVICES"))));
  }
  const Json none =
      manifest("{}", R"({"resources": {"limits": {"nvidia.com/gpu": 0, "rdma/hca": 1}}})");
  EXPECT_EQ(variables_of(last_pod(none))["NVIDIA_VISIBLE_DEVICES"], "void");
}

TEST(Render, TheInstallerAsksForNothingOfItsOwn) {
  const Json pod = last_pod(manifest(R"({"gpusPerNode": 8})"));
  const Json& installer = items_at(pod, "spec", "initContainers").at(0);
  EXPECT_EQ(installer["resources"].dump(), "{}");
  EXPECT_FALSE(installer["securityContext"].contains("runAsUser"));
}

TEST(Render, AutoscalersAreKeptOffUnlessTheTemplateLetsThem) {
  const char* const spec =
      R"({"template": {"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "false"}}}})";
  EXPECT_THAT(string_map_of(last_pod(manifest(spec))["metadata"]["annotations"]),
              IsSupersetOf(StringMap{{"karpenter.sh/do-not-disrupt", "false"},
                                     {"cluster-autoscaler.kubernetes.io/safe-to-evict", "false"}}));
}

TEST(Render, NodeZeroDeclaresItsHostPortsAndHostsC10d) {
  const std::vector<Json> objects = rendered(manifest(
      R"({"nodes": 2, "template": {"spec": {"hostNetwork": true}}})",
      R"({"command": ["torchrun", "--rdzv_backend=c10d", "t.py"], "ports": [{"containerPort": 29500}]})"));
  EXPECT_EQ(
      trainer_of(objects[1])["ports"].dump(),
      R"([{"containerPort":29500},{"containerPort":29499,"hostPort":29499},{"containerPort":29501,"hostPort":29501}])");
  const Json member_port = items_at(trainer_of(objects[2]), "ports").at(1);
  EXPECT_EQ(member_port["hostPort"].dump(), variables_of(objects[2])["RANKWISE_MEMBER_PORT"]);
  EXPECT_EQ(items_at(trainer_of(objects[2]), "ports").size(), 2);
  EXPECT_EQ(variables_of(objects[1])["PET_RDZV_CONF"], "is_host=1");
  EXPECT_THAT(variables_of(objects[2]), Not(Contains(Key("PET_RDZV_CONF"))));
  EXPECT_EQ(variables_of(objects[2])["PET_RDZV_ENDPOINT"], "$(MASTER_ADDR):$(MASTER_PORT)");
}

TEST(Render, PodsThatAreSerialisedOnceAreTheSamePods) {
  const Job job = parse_job(manifest(R"({"nodes": 12})", R"({"args": ["1234567890"]})"));
  const PodBuilder builder(job, {.set = next_set(job, {})}, {});
  for (const int rank : {0, 1, 11})
    EXPECT_EQ(PodTexts(builder).of(rank), builder.build(rank).dump());
}

TEST(Render, TheLongestNameStillFitsItsLabels) {
  const Job job{.name = std::string(57, 'a'), .uid = "1234abcd-uid"};
  EXPECT_LE(host_name(job, 9999).size(), 63);
  EXPECT_LE(group_name(job, 2'000'000'000).size(), 63);
}

TEST(Render, PodsPreferNodesThatHaveNotFailedRepeatedly) {
  Json job = manifest();
  append(job, {"status", "nodeFailures"}, {{"nodeName", "once"}, {"count", 1}});
  append(job, {"status", "nodeFailures"}, {{"nodeName", "twice"}, {"count", 2}});
  EXPECT_EQ(last_pod(job)["spec"]["affinity"]["nodeAffinity"].dump(),
            R"({"preferredDuringSchedulingIgnoredDuringExecution":[{"preference":{"matchFields":)"
            R"([{"key":"metadata.name","operator":"NotIn","values":["twice"]}]},"weight":100}]})");
}

}  // namespace
}  // namespace rankwise::job
