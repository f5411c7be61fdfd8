#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "cli/cluster/job_watch.h"

namespace rankwise::cli {

/// Draws a job. A status holds only the latest metrics, so the view remembers those it has seen.
class StatusView {
 public:
  explicit StatusView(StatusOptions options) : options_(std::move(options)) {}

  /// Harmless lines, each with its newline.
  std::string draw(const Snapshot& now, const Screen& screen, job::Timestamp time);

 private:
  void remember(const job::Progress& progress);
  std::string metric_lines(const job::Progress& progress, const Screen& screen) const;

  StatusOptions options_;
  /// The charted metric by step.
  std::map<std::int64_t, double> history_;
};

}  // namespace rankwise::cli
