#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "agent/cli/flags.h"

namespace rankwise::agent {

/// torchrun's flags for where the ranks' output goes, and ours for the prefix.
class OutputFlags {
 public:
  std::vector<Flag> flags();
  OutputOptions options(int nproc_per_node) const;

 private:
  /// Bit 0 is standard output and bit 1 standard error, for every local rank or for some.
  struct Streams {
    int all = 0;
    std::map<int, int> by_local_rank;

    static Streams parse(const std::string& source, const std::string& value);
    bool has(int local_rank, int bit) const;
  };

  StreamRoute route(int local_rank, int bit) const;

  bool prefix_ = false;
  std::string log_dir_;
  Streams redirects_, tee_;
  std::optional<std::set<int>> shown_;
};

}  // namespace rankwise::agent
