#include "state/identity.h"

#include <sys/socket.h>

#include "base/log.h"
#include "net/socket.h"
#include "protocol/variables.h"
#include "state/slurm.h"
#include "state/variables.h"

namespace rankwise {
namespace {

using namespace protocol;

// For launchers that do not number the nodes: each holds the same number of consecutive ranks.
void derive_nodes(Identity& identity, const Variables& variables, std::string_view advice) {
  if (identity.world_size % identity.local_world_size != 0 ||
      identity.rank % identity.local_world_size != identity.local_rank) {
    variables.reject(
        strformat("each node must hold the same number of consecutive ranks{}", advice));
  }
  identity.node_rank = identity.rank / identity.local_world_size;
  identity.num_nodes = identity.world_size / identity.local_world_size;
}

Identity read_torchrun(Variables& variables) {
  // The later names are those of a pod that is one rank, and of DeepSpeed's launcher.
  const Variables::Names local_size = {kLocalWorldSize, "LOCAL_SIZE", kProcessesPerNode};
  Identity identity{.launcher = "torchrun",
                    .rank = variables.index({kRank}).value_or(0),
                    .world_size = variables.count({kWorldSize}).value_or(1),
                    .local_rank = variables.index({kLocalRank}).value_or(0),
                    .local_world_size = variables.count(local_size).value_or(1),
                    .launch_id = variables.peek({kLaunchId, kRunId})};
  variables.require({{kRank}, {kWorldSize}});
  if (identity.world_size > 1) variables.require({{kLocalRank}, local_size});
  const std::optional<int> node_rank = variables.index({kGroupRank});
  const std::optional<int> num_nodes = variables.count({kGroupWorldSize});
  if (node_rank && num_nodes) {
    identity.node_rank = *node_rank;
    identity.num_nodes = *num_nodes;
  } else if (identity.rank < identity.world_size) {
    derive_nodes(identity, variables, ", unless GROUP_RANK and GROUP_WORLD_SIZE are set");
    if (node_rank.value_or(identity.node_rank) != identity.node_rank ||
        num_nodes.value_or(identity.num_nodes) != identity.num_nodes) {
      variables.require({{kGroupRank}, {kGroupWorldSize}});
    }
  }
  return identity;
}

struct MpiNames {
  const char* launcher;
  std::string_view rank, size, local_rank, local_size;
};

constexpr MpiNames kOpenMpi{"openmpi", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
                            "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"};
constexpr MpiNames kPmi{"pmi", "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"};

// MPICH's mpiexec gives a job no name, but one process made the sockets of all its local ranks.
std::string maker_of_pmi_socket(Variables& variables) {
  if (!variables.has({"PMI_FD"})) return {};
  const int socket = variables.index({"PMI_FD"}).value_or(-1);
  ucred maker{};
  socklen_t size = sizeof maker;
  ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &maker, &size);
  return std::to_string(maker.pid);
}

Identity read_mpi(Variables& variables, const MpiNames& names) {
  Identity identity{.launcher = names.launcher,
                    .rank = variables.index({names.rank}).value_or(0),
                    .world_size = variables.count({names.size}).value_or(1),
                    .local_rank = variables.index({names.local_rank}).value_or(0),
                    .local_world_size = variables.count({names.local_size}).value_or(1)};
  variables.require({{names.rank}, {names.size}, {names.local_rank}, {names.local_size}});
  derive_nodes(identity, variables, " (mpirun --map-by slot)");
  identity.launch_id = variables.peek({"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "PMI_JOBID"});
  if (identity.launch_id.empty()) identity.launch_id = maker_of_pmi_socket(variables);
  return identity;
}

/// The rank and the size under launchers that are not read here.
constexpr std::pair<std::string_view, std::string_view> kOtherLaunchers[] = {
    {"PMIX_RANK", "PMIX_SIZE"},
    {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"},
    {"PALS_RANKID", "PALS_NRANKS"},
    {"FLUX_TASK_RANK", "FLUX_JOB_SIZE"},
    {"JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE"},
    {"HOROVOD_RANK", "HOROVOD_SIZE"},
    {kOpenMpi.local_rank, kOpenMpi.local_size},
    {kPmi.local_rank, kPmi.local_size},
    {kGroupRank, kGroupWorldSize},
    {kNodeRank, kNumNodes}};

void refuse_other_launchers(Variables& variables) {
  bool is_one_of_several = false;
  for (const auto& [rank, size] : kOtherLaunchers) {
    const auto given_rank = variables.text({rank}), given_size = variables.text({size});
    // Scripts for a launcher often set only NNODES, or only NODE_RANK=0.
    const bool is_first_node = rank == kNodeRank && given_rank == "0" && !given_size;
    is_one_of_several |= given_rank && given_size != "1" && !is_first_node;
  }
  if (!is_one_of_several) return;
  variables.reject(
      "it seems to be one of several; set RANK, WORLD_SIZE, LOCAL_RANK and LOCAL_WORLD_SIZE, or "
      "RANK=0 and WORLD_SIZE=1 to run it alone");
}

Identity read_alone(Variables& variables) {
  for (const std::string_view size : {kWorldSize, kLocalWorldSize}) {
    if (variables.count({size}).value_or(1) > 1) variables.require({{kRank}});
  }
  refuse_other_launchers(variables);
  const int tasks = variables.count({"SLURM_NTASKS"}).value_or(1);
  if (tasks > 1) {
    variables.require({{"SLURM_PROCID", "SLURM_JOB_ID"}});
    log_warning("SLURM_NTASKS is {}, but srun did not start this process, so it runs alone", tasks);
  }
  return {};
}

// Container hooks and job scripts copy some of a launcher's variables to PyTorch's names.
bool copies_another_launcher(const Variables& variables) {
  const bool has_local_size = variables.has({kLocalWorldSize, "LOCAL_SIZE", kProcessesPerNode});
  if (!variables.has({kRank}) || (has_local_size && variables.has({kLocalRank}))) return false;
  const auto copies = [&](std::string_view rank, Variables::Names size, std::string_view local) {
    const auto agrees = [&](std::string_view ours, Variables::Names theirs) {
      return variables.has(theirs) &&
             (!variables.has({ours}) || variables.peek({ours}) == variables.peek(theirs));
    };
    return agrees(kRank, {rank}) && agrees(kWorldSize, size) && agrees(kLocalRank, {local});
  };
  return copies(kOpenMpi.rank, {kOpenMpi.size}, kOpenMpi.local_rank) ||
         copies(kPmi.rank, {kPmi.size}, kPmi.local_rank) ||
         (is_slurm_task(variables) &&
          copies("SLURM_PROCID", {"SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"}, "SLURM_LOCALID"));
}

Identity read_launcher(Variables& variables) {
  if (variables.has({kRank, kLocalRank}) && !copies_another_launcher(variables)) {
    return read_torchrun(variables);
  }
  if (variables.has({kOpenMpi.rank, kOpenMpi.size})) return read_mpi(variables, kOpenMpi);
  // srun --mpi=pmi2 sets half of PMI's variables beside all of its own.
  const bool pmi_is_from_srun = is_slurm_task(variables) && !variables.has({kPmi.local_rank});
  if (variables.has({kPmi.rank, kPmi.size}) && !pmi_is_from_srun) return read_mpi(variables, kPmi);
  return is_slurm_task(variables) ? read_slurm(variables) : read_alone(variables);
}

void check_sizes(const Identity& identity, Variables& variables) {
  const auto check = [&](bool holds, std::string_view problem) {
    if (!holds) variables.reject(problem);
  };
  check(identity.rank < identity.world_size, "the rank must be below the world size");
  check(identity.local_rank < identity.local_world_size,
        "the local rank must be below the local world size");
  check(identity.node_rank < identity.num_nodes, "the node rank must be below the number of nodes");
  check(identity.local_world_size + identity.num_nodes - 1 <= identity.world_size,
        "the nodes hold more ranks than the world");
  check(identity.num_nodes > 1 || (identity.local_world_size == identity.world_size &&
                                   identity.local_rank == identity.rank),
        "on a single node the local rank and size must equal the global ones");
  // Job scripts often export it for PyTorch's sake under another launcher.
  check(variables.count({kWorldSize}).value_or(identity.world_size) == identity.world_size,
        "WORLD_SIZE disagrees with the launcher");
}

void read_master(Identity& identity, Variables& variables) {
  if (const auto address = variables.text({kMasterAddr})) {
    identity.master_addr = unbracketed(*address);
  }
  if (const auto port = variables.number({kMasterPort}, 1, 65535)) identity.master_port = port;
  if (identity.num_nodes == 1) return;
  if (identity.master_addr.empty()) variables.require({{kMasterAddr}});
  identity.master_port = identity.master_port.value_or(kDefaultMasterPort);
}

}  // namespace

Identity read_identity(const Environment& environment) {
  Variables variables(environment);
  Identity identity = read_launcher(variables);
  check_sizes(identity, variables);
  if (identity.launcher != "none") read_master(identity, variables);
  return identity;
}

}  // namespace rankwise
