#include "state/settings.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <sstream>

#include "state/slurm.h"
#include "support/errors.h"

namespace rankwise {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Settings settings_from(const std::string& assignments) {
  Environment environment;
  std::istringstream words(assignments);
  for (std::string word; words >> word;) {
    environment[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
  }
  return read_settings(environment);
}

/// Rank, world size, local rank, local world size, node rank and number of nodes.
std::vector<int> place(const std::string& assignments) {
  const Identity id = settings_from(assignments).identity;
  return {id.rank, id.world_size, id.local_rank, id.local_world_size, id.node_rank, id.num_nodes};
}

std::string refusal(const std::string& assignments) {
  return test::error_of<ConfigError>([&] { settings_from(assignments); });
}

const std::string kTorchrun =
    "RANK=5 WORLD_SIZE=8 LOCAL_RANK=1 LOCAL_WORLD_SIZE=4 MASTER_ADDR=master MASTER_PORT=4000 ";
const std::string kOpenMpi =
    "OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_RANK=1 "
    "OMPI_COMM_WORLD_LOCAL_SIZE=2 ";
const std::string kSrun =
    "SLURM_PROCID=6 SLURM_STEP_NUM_TASKS=7 SLURM_NTASKS=64 SLURM_LOCALID=0 SLURM_NODEID=3 "
    "SLURM_STEP_NUM_NODES=4 SLURM_STEP_TASKS_PER_NODE=2(x3),1 SLURM_STEP_NODELIST=n[010-013] "
    "SLURM_JOB_NODELIST=n[001-064] SLURM_JOB_ID=77 SLURM_STEP_ID=0 ENVIRONMENT=BATCH ";

TEST(Identity, EachLauncherIsReadWhole) {
  EXPECT_THAT(place(""), ElementsAre(0, 1, 0, 1, 0, 1));
  EXPECT_THAT(place("RANK=0 WORLD_SIZE=1"), ElementsAre(0, 1, 0, 1, 0, 1));
  EXPECT_THAT(place(kTorchrun), ElementsAre(5, 8, 1, 4, 1, 2));
  EXPECT_THAT(place(kTorchrun + "LOCAL_WORLD_SIZE=3 GROUP_RANK=2 GROUP_WORLD_SIZE=4"),
              ElementsAre(5, 8, 1, 3, 2, 4));
  EXPECT_THAT(place("RANK=2 WORLD_SIZE=3 LOCAL_RANK=0 NPROC_PER_NODE=1 MASTER_ADDR=job"),
              ElementsAre(2, 3, 0, 1, 2, 3));
  EXPECT_THAT(place(kOpenMpi + "MASTER_ADDR=a"), ElementsAre(3, 4, 1, 2, 1, 2));
  EXPECT_THAT(place("PMI_RANK=1 PMI_SIZE=2 MPI_LOCALRANKID=1 MPI_LOCALNRANKS=2"),
              ElementsAre(1, 2, 1, 2, 0, 1));
  EXPECT_THAT(place(kSrun), ElementsAre(6, 7, 0, 1, 3, 4));
}

TEST(Identity, LaunchersAreNeverMixed) {
  EXPECT_EQ(place(kSrun + kOpenMpi + kTorchrun), place(kTorchrun));
  EXPECT_THAT(place(kSrun + kOpenMpi + "MASTER_ADDR=a"), ElementsAre(3, 4, 1, 2, 1, 2));
  EXPECT_EQ(place(kSrun + "PMI_RANK=6 PMI_SIZE=7"), place(kSrun));
  EXPECT_EQ(place(kSrun + "WORLD_SIZE=7"), place(kSrun));
  EXPECT_THAT(refusal(kSrun + "LOCAL_RANK=0"), HasSubstr("RANK, WORLD_SIZE are not set"));
}

TEST(Identity, CopiesOfALaunchersVariablesAreThatLauncher) {
  EXPECT_EQ(place(kSrun + "RANK=6 LOCAL_RANK=0 WORLD_SIZE=7"), place(kSrun));
  EXPECT_EQ(place(kOpenMpi + "RANK=3 WORLD_SIZE=4 MASTER_ADDR=a"),
            place(kOpenMpi + "MASTER_ADDR=a"));
  EXPECT_THAT(refusal(kSrun + "RANK=5 LOCAL_RANK=0 WORLD_SIZE=7"), HasSubstr("LOCAL_WORLD_SIZE"));
}

TEST(Identity, AnUnknownLauncherIsNeverTakenForNone) {
  EXPECT_THAT(refusal("FLUX_TASK_RANK=0 FLUX_JOB_SIZE=4"),
              HasSubstr("found FLUX_TASK_RANK=0, FLUX_JOB_SIZE=4"));
  EXPECT_THAT(refusal("PMIX_RANK=2"), HasSubstr("RANK=0 and WORLD_SIZE=1"));
  EXPECT_THAT(refusal("NODE_RANK=0 NNODES=2"), HasSubstr("NNODES=2"));
  for (const char* alone : {"NNODES=2", "NODE_RANK=0", "HOROVOD_RANK=0 HOROVOD_SIZE=1",
                            "PMIX_RANK=2 RANK=0 WORLD_SIZE=1"}) {
    EXPECT_EQ(place(alone), place("")) << alone;
  }
}

TEST(Identity, WhatIsTypedIntoTheShellOfSrunIsNotATask) {
  const std::string shell =
      kSrun + "SLURM_PROCID=0 SLURM_NODEID=0 SLURM_PTY_PORT=1 SLURM_JOB_NAME=zsh ";
  EXPECT_THAT(refusal(shell), HasSubstr("--pty"));
  EXPECT_EQ(place(shell + "RANK=0 WORLD_SIZE=1"), place(""));
  EXPECT_THAT(place(shell + "SLURM_STEP_ID=1"), ElementsAre(0, 7, 0, 2, 0, 4));
  EXPECT_THAT(place(shell + "SLURM_TASK_PID=" + std::to_string(::getpid())),
              ElementsAre(0, 7, 0, 2, 0, 4));
}

TEST(Identity, TheShellOfASlurmAllocationIsOneProcess) {
  const std::string job = "SLURM_JOB_ID=7 SLURM_NTASKS=8 SLURM_NNODES=2 ";
  const std::string first = "SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_NODEID=0 ";
  EXPECT_EQ(place(job), place(""));
  EXPECT_EQ(place(job + first + "ENVIRONMENT=BATCH"), place(""));
  EXPECT_EQ(place(job + first + "SLURM_STEP_ID=4294967290"), place(""));
}

TEST(Identity, PartialOrContradictoryVariablesAreNamed) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"RANK=1", "WORLD_SIZE is not set (found RANK=1)"},
      {"WORLD_SIZE=4", "RANK is not set (found WORLD_SIZE=4)"},
      {"RANK=1 WORLD_SIZE=2", "LOCAL_RANK, LOCAL_WORLD_SIZE are not set"},
      {"SLURM_NTASKS=4", "SLURM_PROCID is not set"},
      {"SLURM_PROCID=1", "SLURM_STEP_NUM_TASKS, SLURM_LOCALID"},
      {"OMPI_COMM_WORLD_SIZE=2", "OMPI_COMM_WORLD_RANK"},
      {"PMI_RANK=0 PMI_SIZE=2", "MPI_LOCALRANKID, MPI_LOCALNRANKS are not set"},
      {kOpenMpi, "MASTER_ADDR is not set"},
      {kOpenMpi + "OMPI_COMM_WORLD_LOCAL_RANK=0", "--map-by slot"},
      {kSrun + "WORLD_SIZE=8", "WORLD_SIZE disagrees"},
      {kTorchrun + "RANK=8", "rank must be below the world size (found RANK=8, WORLD_SIZE=8"},
      {kTorchrun + "RANK=-1", "RANK must be a whole number"},
      {kTorchrun + "WORLD_SIZE=8x", "WORLD_SIZE must be a whole number"},
      {kTorchrun + "LOCAL_RANK=2", "consecutive ranks"},
      {kTorchrun + "GROUP_RANK=0", "GROUP_WORLD_SIZE is not set"},
      {kTorchrun + "GROUP_RANK=2 GROUP_WORLD_SIZE=2", "below the number of nodes"},
      {kTorchrun + "GROUP_RANK=0 GROUP_WORLD_SIZE=1", "on a single node"},
      {kTorchrun + "GROUP_RANK=0 GROUP_WORLD_SIZE=6", "more ranks than the world"},
      {kTorchrun + "MASTER_PORT=65535", "set RANKWISE_STORE_PORT"},
      {kTorchrun + "RANKWISE_STORE_PORT=4000", "cannot use port 4000"},
      {"RANKWISE_BACKEND=mpi", "RANKWISE_BACKEND must be auto, gloo or nccl"},
      {"RANKWISE_TIMEOUT=5m", "RANKWISE_TIMEOUT must be a number of seconds"},
      {"RANKWISE_TIMEOUT=nan", "RANKWISE_TIMEOUT must be above 0"},
      {"RANKWISE_TOKEN=" + std::string(2000, 'x'), "RANKWISE_TOKEN is over 1024 bytes"},
  };
  for (const auto& [variables, message] : cases) {
    EXPECT_THAT(refusal(variables), HasSubstr(message)) << variables;
  }
}

TEST(Settings, TheStoreIsBesideTheMasterPort) {
  EXPECT_EQ(settings_from(kTorchrun).endpoint.describe(), "master port 4001");
  EXPECT_EQ(
      settings_from(kTorchrun + "MASTER_ADDR=[::1] RANKWISE_STORE_PORT=7").endpoint.describe(),
      "::1 port 7");
  EXPECT_EQ(settings_from(kSrun).endpoint.host, "n010");
  EXPECT_NE(settings_from(kSrun).endpoint.port,
            settings_from(kSrun + "SLURM_JOB_ID=78").endpoint.port);
  const Settings first = settings_from(kSrun), second = settings_from(kSrun + "SLURM_STEP_ID=1");
  EXPECT_NE(first.endpoint.port, second.endpoint.port);
  EXPECT_NE(first.credentials.token, second.credentials.token);
}

TEST(Settings, LaunchesAndAttemptsOnOneNodeNeverMeet) {
  const auto name = [](const std::string& more) {
    return settings_from("RANK=0 LOCAL_RANK=0 WORLD_SIZE=2 LOCAL_WORLD_SIZE=2 " + more)
        .endpoint.local_name;
  };
  EXPECT_EQ(name(""), name("RANK=1 LOCAL_RANK=1"));
  for (const char* other : {"TORCHELASTIC_RUN_ID=b", "MASTER_PORT=1", "RANKWISE_ATTEMPT=1"}) {
    EXPECT_NE(name(""), name(other)) << other;
  }
}

TEST(Settings, OurAttemptComesBeforeTorchruns) {
  EXPECT_EQ(settings_from("TORCHELASTIC_RESTART_COUNT=2").attempt, 2);
  EXPECT_EQ(settings_from("TORCHELASTIC_RESTART_COUNT=2 RANKWISE_ATTEMPT=5").attempt, 5);
}

TEST(Slurm, NodeLists) {
  EXPECT_EQ(first_slurm_host("a-b-c[810-812]"), "a-b-c810");
  EXPECT_EQ(first_slurm_host("n[010-012]"), "n010");
  EXPECT_EQ(first_slurm_host("gpu-1,gpu-[2-3]"), "gpu-1");
  EXPECT_EQ(first_slurm_host("r[7,9-11]n[01-04].ib,x"), "r7n01.ib");
  for (const char* bad : {"", ",a", "n[", "n[]", "n]", "n[1-]", "n[a]", "n[1,,2]", "n[[1]]"}) {
    EXPECT_THROW(first_slurm_host(bad), ConfigError) << bad;
  }
}

TEST(Slurm, TasksPerNode) {
  EXPECT_EQ(slurm_tasks_on_node("8", 0), 8);
  EXPECT_EQ(slurm_tasks_on_node("4,2(x3),1", 3), 2);
  EXPECT_EQ(slurm_tasks_on_node("4,2(x3),1", 4), 1);
  for (const char* bad : {"", "2", "2(x1)", "2(3)", "2(x", "a,b"}) {
    EXPECT_THROW(slurm_tasks_on_node(bad, 1), ConfigError) << bad;
  }
}

}  // namespace
}  // namespace rankwise
