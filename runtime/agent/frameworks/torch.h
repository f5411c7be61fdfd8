#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "agent/launch.h"
#include "agent/messages.h"

/// The variables that torchrun would set, and what PyTorch and torchrun print when a rank fails.
namespace rankwise::agent {

void add_torch_node_variables(Environment& environment, const LaunchOptions& options);
void add_torch_rank_variables(Environment& environment, const Assignment& place, int attempt,
                              int rank);

/// Whether this is what a collective raises when another rank is gone.
bool is_peer_error(std::string_view text);

/// What a launcher under the agent said about the rank that failed.
struct InnerFailure {
  int rank = 0;
  bool blames_peer = false;
};
std::optional<InnerFailure> inner_failure(std::string_view launcher_output);

/// Where a main thread stood, read from the output of Python's faulthandler.
struct PythonStack {
  std::uint64_t hash = 0;
  bool is_in_collective = false;
  /// Lines, innermost first, without those of the preload interpreter that started the script.
  std::vector<std::string> frames;
};
std::optional<PythonStack> python_stack(std::string_view dump);

}  // namespace rankwise::agent
