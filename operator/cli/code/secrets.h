#pragma once

#include <set>

#include "cli/cluster/connection.h"
#include "cli/code/package.h"
#include "job/training_job.h"

/// Code in the cluster. A small Secret, named by the digest, is owned by every job that uses the
/// code, and owns the Secrets with its parts. So one more job costs etcd only a small write, and
/// the garbage collector removes it all after the last.
namespace rankwise::cli {

/// Uploads what is missing, makes the job one of the owners, and returns the version.
std::string store_code(const Connection& connection, const job::Job& job, const Package& package);

/// Gives up the job's share in all but these versions.
void release_code(const Connection& connection, const job::Job& job,
                  const std::set<std::string>& kept);

/// Throws unless the caller may store code.
void check_right_to_store(const Connection& connection);

}  // namespace rankwise::cli
