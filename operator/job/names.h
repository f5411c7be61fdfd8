#pragma once

#include <string>
#include "protocol/roster.h"

/// The names, labels and annotations of what the operator builds.
namespace rankwise::job {

struct Job;
struct SetRecord;

inline constexpr const char* kApiVersion = "rankwise.dev/v1alpha1";
inline constexpr const char* kKind = "TrainingJob";
inline constexpr const char* kPlural = "trainingjobs";
inline constexpr const char* kHistoryPlural = "traininghistories";

inline constexpr const char* kJobLabel = "rankwise.dev/job";
inline constexpr const char* kSetLabel = "rankwise.dev/set";
/// After the set's number in that label, this keeps a pod out of the Service. Its host name is
/// that of a node rank which another pod holds.
inline constexpr const char* kAsideSuffix = "-aside";
inline constexpr const char* kNodeRankLabel = "rankwise.dev/node-rank";
/// The MemberId of any pod but one that still has the node rank with which its set began.
inline constexpr const char* kMemberLabel = "rankwise.dev/member";
inline constexpr const char* kSpareLabel = "rankwise.dev/spare";
/// The Increment::number of a pod that has one.
inline constexpr const char* kIncrementLabel = "rankwise.dev/increment";
/// On a pod that may not be scheduled on these machines.
inline constexpr const char* kAvoidsAnnotation = "rankwise.dev/avoids";
/// Names a pod's training container.
inline constexpr const char* kContainerAnnotation = "rankwise.dev/container";
/// Node 0's IP. The kubelet hands it to the agent as a file.
inline constexpr const char* kMasterIpAnnotation = "rankwise.dev/master-ip";
/// On node 0 once every pod has started, and handed over likewise.
inline constexpr const char* kAllStartedAnnotation = "rankwise.dev/all-started";

inline constexpr const char* kKueuePrefix = "kueue.x-k8s.io/";
inline constexpr const char* kKueueQueueLabel = "kueue.x-k8s.io/queue-name";
inline constexpr const char* kKueueFinalizer = "kueue.x-k8s.io/managed";

/// On a pod: the version of the code that it mounts.
inline constexpr const char* kCodeAnnotation = "rankwise.dev/code";

/// The Secret that holds one part of that version.
std::string code_part_name(const std::string& version, int part);
/// The job's TrainingHistory. Never that of an earlier job of the same name.
std::string history_name(const Job& job);
std::string pod_name(const Job& job, const SetRecord& set, protocol::MemberId member);
/// Where that member's agent listens.
int member_port(const Job& job, protocol::MemberId member);
std::string pod_name(const Job& job, int set, int node_rank);
std::string host_name(const Job& job, int node_rank);
/// A set's PodGroup and its Kueue Workload. Never that of an earlier job of the same name.
std::string group_name(const Job& job, int set);
std::string group_name(const Job& job, int set, int increment);
/// The Secret with the job's token. Never that of an earlier job of the same name.
std::string token_secret_name(const Job& job);
/// The value of RANKWISE_SET.
std::string set_identity(const Job& job, int set);

}  // namespace rankwise::job
