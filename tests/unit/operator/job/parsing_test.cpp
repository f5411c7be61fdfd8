// Reading jobs, commands, statuses and pods.
#include <gmock/gmock.h>

#include "base/strformat.h"
#include "base/text.h"
#include "job/pod_view.h"
#include "job/training_job.h"
#include "manifests.h"

namespace rankwise::job {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;

// tests/cluster/operator holds a real API server to the same cases.
TEST(Validate, GivesTheVerdictsOfTheCrd) {
  const Json cases = read_data("validation.json");
  for (const Json& test : cases.list()) {
    Json job = manifest(test.get<Json>("spec", Json::Map()).dump(),
                        test.get<Json>("container", Json::Map()).dump());
    put(job, {"metadata", "name"}, test.get("name", "llama"));
    const std::vector<Problem> problems = validate(job);
    ASSERT_EQ(problems.size(), test.contains("field") ? 1 : 0) << test.dump();
    if (problems.empty()) continue;
    EXPECT_EQ(problems[0].field, text_at(test, "field")) << test.dump();
    EXPECT_THAT(problems[0].message, HasSubstr(text_at(test, "names")));
  }
}

TEST(Launch, PodsThatWouldTrainApartAreRefused) {
  const auto problems = [](const char* script, const char* spec = R"({"nodes": 2})") {
    return parse_job(manifest(spec, Json{{"command", Json::List{"sh", "-c", script}}}.dump()))
        .problems;
  };
  for (const char* script : {"deepspeed train.py --no_ssh", "accelerate launch train.py",
                             "torchrun --standalone t.py"}) {
    EXPECT_THAT(problems(script).at(0).message, HasSubstr("would train by itself")) << script;
    EXPECT_TRUE(problems(script, "{}").empty());
  }
  EXPECT_EQ(problems("torchrun --nnodes 4 t.py").at(0).field, "spec.nodes");
  for (const char* script : {"deepspeed --hostfile h --no_ssh t.py", "deepspeed $FLAGS t.py",
                             "accelerate launch --multi_gpu --machine_rank $NODE_RANK t.py",
                             "torchrun --standalone prepare.py && torchrun t.py"}) {
    EXPECT_TRUE(problems(script).empty()) << script;
  }
}

TEST(Launch, AResourceClaimNeedsACountOfProcesses) {
  const char* const claim = R"({"resources": {"claims": [{"name": "gpus"}]}})";
  EXPECT_EQ(parse_job(manifest("{}", claim)).problems.at(0).field, "spec.processesPerNode");
  EXPECT_TRUE(parse_job(manifest(R"({"processesPerNode": 8})", claim)).problems.empty());
}

TEST(Launch, ARunningSetKeepsTheModeThatAnOlderOperatorChose) {
  const char* const container = R"({"command": ["timeout", "5h", "torchrun", "t.py"]})";
  const std::string hash = parse_job(manifest(R"({"launch": "Ranks"})", container)).spec.hash;
  Json job = manifest("{}", container);
  job.set("status", {{"launch", "Ranks"}, {"set", {{"state", "Created"}, {"specHash", hash}}}});
  EXPECT_EQ(parse_job(job).spec.hash, hash);
  put(job, {"status", "set", "state"}, "Ended");
  EXPECT_EQ(parse_job(job).spec.launch, Launch::node);
}

TEST(Launch, GoesByTheProgramInCommandPosition) {
  const std::optional<Launch> ranks = Launch::ranks, node = Launch::node, unknown;
  const std::vector<std::pair<std::vector<std::string>, std::optional<Launch>>> cases{
      {{"python", "train.py", "--deepspeed", "ds.json"}, ranks},
      {{"/opt/conda/bin/python3.11", "-u", "train.py", "-m", "torch.distributed.run"}, ranks},
      {{"python", "-c", "import torchrun"}, ranks},
      {{"./train.py", "torchrun"}, ranks},
      {{"env", "A=/b", "python", "-m", "train"}, ranks},
      {{"/usr/bin/torchrun", "train.py"}, node},
      {{"python", "-W", "ignore", "-um", "torch.distributed.run", "train.py"}, node},
      {{"python", "-mtorch.distributed.launch"}, node},
      {{"python", "/venv/bin/torchrun"}, node},
      {{"accelerate", "launch", "train.py"}, node},
      {{"deepspeed", "train.py"}, node},
      {{"rankwise", "run", "./train"}, node},
      {{"accelerate", "config"}, unknown},
      {{"bash", "run.sh", "-c", "python"}, unknown},
      {{"./train", "python"}, unknown},
      {{"sh", "-c", "cd /app && A=$(nproc; true) exec python train.py 2>&1 | tee log"}, ranks},
      {{"bash", "-euo", "pipefail", "-c", "python prepare.py\ntorchrun \\\n train.py"}, node},
      {{"bash", "-lc", "if true; then 'deepspeed' x; fi"}, node},
      {{"sh", "-c", "sh -c \"torchrun x\""}, node},
      {{"sh", "-c", "echo 'a; torchrun' # ; torchrun\npython train.py"}, ranks},
      {{"sh", "-c", "python prepare.py && bash run.sh"}, unknown},
      {{"sh", "-c", "echo \"unclosed $(python"}, unknown},
      {{"sh", "-c", "timeout 5h torchrun train.py && python eval.py"}, node},
      {{"conda", "run", "-n", "ml", "numactl", "-N", "0", "python", "t.py", "torchrun"}, ranks},
      {{"sh", "-c", "my-wrapper torchrun train.py && python eval.py"}, unknown},
      {{"sh", "-c", "$LAUNCHER train.py; python eval.py"}, unknown},
      {{"sh", "-c"}, unknown},
      {{}, unknown},
  };
  for (const auto& [command, expected] : cases) {
    EXPECT_EQ(detect_launch(command), expected) << testing::PrintToString(command);
  }
}

TEST(ParseJob, AnUnknownCommandNeedsLaunchOnlyWithSeveralProcesses) {
  const char* const script = R"({"command": ["bash"], "args": ["run.sh"]})";
  const char* const entry_point = R"({"command": null, "args": ["python"]})";
  EXPECT_EQ(parse_job(manifest("{}", script)).spec.launch, Launch::ranks);
  EXPECT_EQ(parse_job(manifest("{}", entry_point)).spec.launch, Launch::direct);
  for (const char* container : {script, entry_point}) {
    EXPECT_THAT(parse_job(manifest(R"({"gpusPerNode": 8})", container)).problems,
                ElementsAre(Field(&Problem::field, "spec.launch")));
  }
  EXPECT_TRUE(
      parse_job(manifest(R"({"gpusPerNode": 8, "launch": "Node"})", script)).problems.empty());
}

TEST(ParseJob, SaysWhenAutoChoseALaunchThatCannotServeAField) {
  EXPECT_THAT(
      parse_job(manifest(R"({"restart": {"preload": ["torch"]}})", R"({"command": ["torchrun"]})"))
          .problems,
      ElementsAre(Field(&Problem::field, "spec.restart.preload")));
  EXPECT_THAT(
      parse_job(manifest(R"({"restart": {"hangTimeoutSeconds": 9}})", R"({"command": null})"))
          .problems,
      ElementsAre(Field(&Problem::field, "spec.restart.hangTimeoutSeconds")));
}

TEST(ParseJob, CountsOnlyTheExactGpuResource) {
  const auto with_limits = [](const char* limits, const char* spec = "{}") {
    return parse_job(manifest(spec, strformat(R"({{"resources": {{"limits": {}}}}})", limits)));
  };
  const char* const mig = R"({"nvidia.com/mig-1g.5gb": 2})";
  EXPECT_EQ(
      with_limits(R"({"nvidia.com/gpu": 1, "nvidia.com/gpumem": 3000})").spec.processes_per_node,
      1);
  EXPECT_EQ(with_limits(mig).spec.processes_per_node, 1);
  EXPECT_EQ(with_limits(mig, R"({"gpuResource": "nvidia.com/mig-1g.5gb"})").spec.processes_per_node,
            2);
  EXPECT_EQ(with_limits(R"({"nvidia.com/gpu": "4"})").spec.processes_per_node, 4);
  EXPECT_THAT(with_limits(R"({"nvidia.com/gpu": "500m"})").problems.at(0).message,
              HasSubstr("500m"));
  EXPECT_EQ(with_limits(R"({"nvidia.com/gpu": 3})", R"({"parallelism": {"tensor": 2}})")
                .problems.at(0)
                .field,
            "spec.parallelism");
}

TEST(ParseJob, NeverThrows) {
  for (const char* text :
       {"null", "[]", R"({"spec": 3, "status": {"set": [], "failures": 1}})",
        R"({"spec": {"nodes": 1e99, "template": {"spec": {"containers": [7]}}}})"}) {
    EXPECT_FALSE(parse_job(Json::parse(text)).problems.empty());
  }
}

// A changed hash would restart every running job when the operator is upgraded.
TEST(StoredFormats, TheSpecHashIsStableAndIgnoresDefaults) {
  EXPECT_EQ(parse_job(manifest()).spec.hash, "b4afc176b0218587");
  EXPECT_EQ(
      parse_job(manifest(R"({"nodes": 1, "launch": "Auto", "restart": {"limit": 8}})")).spec.hash,
      "b4afc176b0218587");
}

TEST(StoredFormats, AStatusWithEveryFieldSurvivesARoundTrip) {
  const Json stored = read_data("status-v1alpha1.json");
  EXPECT_EQ(to_json(parse_status(stored)).dump(), stored.dump());
}

TEST(MergePatch, TurnsOneMapIntoTheOther) {
  const Json before = Json::parse(R"({"a": 1, "b": {"c": 2, "d": 3}, "e": [1], "f": 4})");
  const Json after = Json::parse(R"({"a": 1, "b": {"c": 5}, "e": [2], "g": {"h": 6}})");
  EXPECT_EQ(patched(before, merge_patch(before, after)), after);
  EXPECT_FALSE(merge_patch(before, after).contains("a"));
}

TEST(Text, ALineIsCutBetweenCharacters) {
  EXPECT_EQ(one_line("a\nb\tc"), "a b c");
  EXPECT_EQ(one_line("aéz", 2), "a...");
  EXPECT_EQ(last_line("first\nlast \n\n", 80), "last");
  EXPECT_EQ(last_line(" \n", 80), "");
}

PodView pod_with(const char* status, const char* spec = "{}") {
  return parse_pod({{"metadata", {{"annotations", {{"rankwise.dev/container", "t"}}}}},
                    {"spec", Json::parse(spec)},
                    {"status", Json::parse(status)}});
}

TEST(ParsePod, TheTrainingContainerDecidesWhateverItsSidecarsDo) {
  const PodView pod = pod_with(R"({"phase": "Running", "containerStatuses": [
      {"name": "sidecar", "state": {"running": {}}},
      {"name": "t", "state": {"terminated": {"exitCode": 0}}}]})");
  EXPECT_TRUE(pod.exit->is_success() && pod.has_running_sidecar && !pod.terminal);
  EXPECT_EQ(pod_with(R"({"containerStatuses": [{"name": "t", "state": {"running": {}}},
      {"name": "sidecar", "state": {"terminated": {"exitCode": 1}}}]})")
                .exit,
            nullptr);
}

TEST(ParsePod, AFailedInitContainerEndsThePodUnlessItIsASidecar) {
  const char* const status = R"({"initContainerStatuses": [
      {"name": "i", "state": {"terminated": {"exitCode": 2, "message": "no data"}}}]})";
  const PodView pod = pod_with(status);
  EXPECT_EQ(pod.exit->reason + ": " + pod.exit->message, "InitError: no data");
  EXPECT_EQ(
      pod_with(status, R"({"initContainers": [{"name": "i", "restartPolicy": "Always"}]})").exit,
      nullptr);
}

TEST(ParsePod, TellsDisruptionsFromThePodsOwnFaults) {
  for (const char* status : {R"({"conditions": [{"type": "DisruptionTarget", "status": "True"}]})",
                             R"({"conditions": [{"type": "TerminationTarget", "status": "True"}]})",
                             R"({"phase": "Failed", "reason": "UnexpectedAdmissionError"})"}) {
    EXPECT_NE(pod_with(status).disruption, nullptr) << status;
  }
  EXPECT_EQ(
      pod_with(R"({"conditions": [{"type": "DisruptionTarget", "status": "False"}]})").disruption,
      nullptr);
  const PodView full = pod_with(R"({"phase": "Failed", "reason": "Evicted", "message": "disk",
      "containerStatuses": [{"name": "t", "state": {"terminated": {"exitCode": 0}}}]})");
  EXPECT_TRUE(!full.disruption && !full.exit->is_success());
}

}  // namespace
}  // namespace rankwise::job
