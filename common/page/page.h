#pragma once

#include <string>

#include "protocol/history.h"

/// The picture of a run, as one HTML file.
namespace rankwise::page {

struct Run {
  std::string name;
  /// Such as "Succeeded", and why.
  std::string outcome, message;
  /// Seconds since 1970. A run that goes on ends now.
  double began = 0, ended = 0;
  std::optional<std::int64_t> step, total_steps;
  protocol::Work work;
  double seconds_lost = 0;
  protocol::History history;
};

std::string render(Run run);

/// Throws Error.
void write_page(const std::string& path, const std::string& page);

}  // namespace rankwise::page
