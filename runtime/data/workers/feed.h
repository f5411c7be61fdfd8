#pragma once

#include <optional>

#include "data/order/cursor.h"
#include "data/order/plan.h"
#include "data/workers/pipeline.h"

namespace rankwise::data {

/// Keeps a pipeline full of a plan's tasks, and moves a cursor as their batches are delivered.
/// Both must outlive it.
class Feed {
 public:
  /// With `across_epochs`, workers go on to the next epoch while this one's last batches are used.
  Feed(const Plan& plan, Cursor& cursor, Pipeline& pipeline, bool across_epochs = true)
      : plan_(plan), cursor_(cursor), pipeline_(pipeline), across_epochs_(across_epochs) {}

  /// Call after Cursor::start_epoch.
  void seek();
  /// Nothing once the cursor's iteration has ended.
  std::optional<Batch> next();

 private:
  void top_up();
  Batch take();

  Plan plan_;
  Cursor& cursor_;
  Pipeline& pipeline_;
  bool across_epochs_;
  /// The first round that is not in the pipeline.
  std::uint64_t epoch_ = 0;
  std::optional<Round> round_;
};

}  // namespace rankwise::data
