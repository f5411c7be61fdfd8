#pragma once

/// The environment variables and ports that the operator, the agent and the runtime share.
namespace rankwise::protocol {

inline constexpr int kDefaultMasterPort = 29500;
constexpr int default_agent_port(int master_port) { return master_port - 1; }
constexpr int default_store_port(int master_port) { return master_port + 1; }

// Set for a whole pod. The first five also have a form with kTorchrunPrefix.
inline constexpr const char* kMasterAddr = "MASTER_ADDR";
inline constexpr const char* kMasterPort = "MASTER_PORT";
inline constexpr const char* kNodeRank = "NODE_RANK";
inline constexpr const char* kNumNodes = "NNODES";
inline constexpr const char* kProcessesPerNode = "NPROC_PER_NODE";
inline constexpr const char* kTorchrunPrefix = "PET_";
inline constexpr const char* kWorldSize = "WORLD_SIZE";
/// From 0 to 2^32 - 1.
inline constexpr const char* kSeed = "RANKWISE_SEED";
/// Axes slowest first, such as "pipeline=2,data=4,sharding=1,context=1,tensor=2".
inline constexpr const char* kTopology = "RANKWISE_TOPOLOGY";
/// "auto", "nccl" or "gloo".
inline constexpr const char* kBackend = "RANKWISE_BACKEND";
/// Counts from 0. A pod has the number of its set's first attempt; a rank has the current one.
inline constexpr const char* kAttempt = "RANKWISE_ATTEMPT";
inline constexpr const char* kToken = "RANKWISE_TOKEN";
/// "<job key>/<set number>", where the key is letters and digits that no other job has.
inline constexpr const char* kSet = "RANKWISE_SET";
/// "<namespace>/<name>", which a job keeps when it is deleted and applied again.
inline constexpr const char* kJob = "RANKWISE_JOB";
inline constexpr const char* kJobName = "RANKWISE_JOB_NAME";
/// Code::version. A pod has the one that it mounts, and a rank the one that it runs.
inline constexpr const char* kCodeVersion = "RANKWISE_CODE_VERSION";
/// Where volumes that die with the pod are mounted, separated by colons.
inline constexpr const char* kEphemeralMounts = "RANKWISE_EPHEMERAL_MOUNTS";
/// Set where the training container asks for no GPU.
inline constexpr const char* kNoGpus = "RANKWISE_NO_GPUS";
/// Where the agent takes rosters. Without it, the loss of any pod ends the set.
inline constexpr const char* kMemberPort = "RANKWISE_MEMBER_PORT";
/// The MemberId of a spare or a replacement.
inline constexpr const char* kMember = "RANKWISE_MEMBER";
/// A spare's NODE_RANK. The kubelet expands $(NODE_RANK) to this, and the agent this to the rank.
inline constexpr const char* kUnknownNodeRank = "<rankwise-node-rank>";
/// Likewise an elastic job's NNODES, its WORLD_SIZE, and the data axis of its topology.
inline constexpr const char* kUnknownNodes = "<rankwise-nodes>";
inline constexpr const char* kUnknownWorldSize = "<rankwise-world-size>";
inline constexpr const char* kUnknownDataSize = "<rankwise-data-size>";
/// In an elastic job: the world sizes that it may come to have, separated by commas.
inline constexpr const char* kWorldSizes = "RANKWISE_WORLD_SIZES";
/// How many GPUs the training container asked for, for `rankwise check`.
inline constexpr const char* kGpus = "RANKWISE_GPUS";
/// The job's last Divergences, as JSON. A pod has those of earlier sets, and a rank all.
inline constexpr const char* kDivergences = "RANKWISE_DIVERGENCES";
/// The Kubernetes node, which tells the pods that share a machine.
inline constexpr const char* kMachine = "RANKWISE_MACHINE";
/// The job's Work in earlier sets, as JSON.
inline constexpr const char* kWork = "RANKWISE_WORK";
/// Where compilers keep their results, which the agents pass on to new pods.
inline constexpr const char* kCacheDir = "RANKWISE_CACHE_DIR";
inline constexpr const char* kCacheDirInPod = "/.rankwise/cache";

// Set for each rank.
/// The roster's term, once a member has been replaced. It keeps retired ranks from checkpoints.
inline constexpr const char* kTerm = "RANKWISE_TERM";
/// `restart.nonFiniteSteps`.
inline constexpr const char* kNonFiniteSteps = "RANKWISE_NON_FINITE_STEPS";
inline constexpr const char* kRank = "RANK";
inline constexpr const char* kLocalRank = "LOCAL_RANK";
inline constexpr const char* kLocalWorldSize = "LOCAL_WORLD_SIZE";
inline constexpr const char* kGroupRank = "GROUP_RANK";
inline constexpr const char* kGroupWorldSize = "GROUP_WORLD_SIZE";
inline constexpr const char* kRunId = "TORCHELASTIC_RUN_ID";
/// Unique to one launch and equal on its ranks, so that launches on one machine never meet.
inline constexpr const char* kLaunchId = "RANKWISE_LAUNCH_ID";

// Set by users.
inline constexpr int kDefaultPeerTimeoutSeconds = 20;
inline constexpr const char* kAgentPort = "RANKWISE_AGENT_PORT";
/// Seconds of silence after which an agent counts as lost.
inline constexpr const char* kPeerTimeout = "RANKWISE_PEER_TIMEOUT";
/// Seconds that a save may move no bytes and still count as progress.
inline constexpr const char* kSaveStallTimeout = "RANKWISE_SAVE_STALL_TIMEOUT";
inline constexpr const char* kStorePort = "RANKWISE_STORE_PORT";

}  // namespace rankwise::protocol
