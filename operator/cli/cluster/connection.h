#pragma once

#include <string>
#include <vector>

#include "cli/commands.h"
#include "cli/terminal.h"
#include "job/names.h"
#include "kube/client.h"

namespace rankwise::cli {

inline constexpr kube::Resource kJobs{job::kApiVersion, job::kPlural};

/// The cluster and the namespace that the flags select.
struct Connection {
  explicit Connection(const CommonOptions& common);

  /// Takes NAME, tj/NAME and the like. Throws Error, saying what is missing.
  Json get_job(const std::string& argument) const;
  std::vector<std::string> names_of(const kube::Target& collection) const;

  kube::Client client;
  std::string ns;
};

/// A 404 that means the CRD is not there becomes a message that says so; others stay as they are.
[[noreturn]] void explain_and_throw(const kube::ApiError& error);

}  // namespace rankwise::cli
