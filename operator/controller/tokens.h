#pragma once

#include <mutex>
#include <string>

#include "controller/options.h"
#include "job/training_job.h"
#include "kube/client.h"

namespace rankwise::controller {

/// Derives each job's token from a key that only the operator holds, so it never has to read a
/// Secret in a job's namespace. Thread-safe.
class Tokens {
 public:
  Tokens(const kube::Client& client, const Options& options) : client_(client), options_(options) {}

  /// The first call reads the key from beside the Lease, or makes it. Throws Error if it cannot.
  std::string of(const job::Job& job);

 private:
  std::string load_key() const;

  const kube::Client& client_;
  const Options& options_;
  std::mutex mutex_;
  std::string key_;
};

}  // namespace rankwise::controller
