#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "base/timestamp.h"
#include "cli/cluster/connection.h"
#include "cli/cluster/pod_view.h"
#include "job/training_job.h"

namespace rankwise::cli {

struct LogLine {
  WallTime time;
  std::string text;
  /// Unknown until the first mark of a log whose beginning was not read.
  std::optional<int> attempt;
};

/// How far a pod's log has been read, so that a new request carries on without a gap or a repeat.
class LogCursor {
 public:
  /// `tail` is how many old lines the first request asks for; all if negative.
  explicit LogCursor(int tail = -1) : tail_(tail) {}

  /// The parameters of the next request.
  kube::Query begin_request();
  /// Takes a line with the kubelet's timestamp. Empty if it was seen before.
  std::optional<LogLine> take(std::string_view raw);
  /// True once, for a log that was asked for from its beginning.
  bool take_beginning() { return tail_ < 0 && !std::exchange(has_begun_, true); }

  /// That of the lines that follow.
  std::optional<int> attempt;

 private:
  int tail_;
  bool has_begun_ = false;
  /// The earliest and the latest time seen. Lines of the two streams may be slightly out of order.
  std::optional<WallTime> earliest_;
  WallTime latest_;
  /// The lines seen within the latest second, which is all that `sinceTime` can tell apart.
  std::size_t in_latest_second_ = 0;
  std::size_t repeats_left_ = 0;
};

/// Reads from the cursor to the end of the log, or with `follow` until the stream ends.
void read_log(const kube::Client& client, const std::string& ns, const PodView& pod, bool follow,
              LogCursor& cursor, const std::function<void(LogLine)>& each);

/// Picks the lines that were asked for, and labels them.
class LogFormat {
 public:
  LogFormat(const job::Spec& spec, LogsOptions options, Screen screen);

  bool wants(const PodView& pod) const;
  /// Whole harmless lines, or nothing.
  std::string format(const PodView& pod, const LogLine& line) const;

 private:
  bool wants_rank(int rank) const;

  job::Launch launch_;
  int processes_;
  /// Any pod may have written lines of any rank.
  bool ranks_move_;
  LogsOptions options_;
  Screen screen_;
};

}  // namespace rankwise::cli
