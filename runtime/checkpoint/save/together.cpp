#include "checkpoint/save/together.h"

#include <algorithm>

#include "base/strformat.h"
#include "base/wait.h"
#include "rankwise/process_state.h"
#include "state/slow_work.h"

namespace rankwise::checkpoint {
namespace {

using namespace std::chrono_literals;

auto work_or_fail(SlowWork& slow, const auto& work) {
  try {
    return work();
  } catch (...) {
    slow.fail(current_error_message());
    throw;
  }
}

}  // namespace

std::string together(const std::string& call, bool chosen, const Work& work) {
  if (!chosen) return await_slow_work(call);
  SlowWork slow(call, SlowWork::Patience::while_bytes_move);
  return slow.finish(work_or_fail(slow, work));
}

std::vector<std::string> gather_together(const std::string& call, bool wants_all,
                                         const Work& work) {
  SlowWork slow(call, SlowWork::Patience::while_bytes_move);
  return slow.finish_and_gather(work_or_fail(slow, work), wants_all);
}

std::string deal_together(const std::string& call,
                          const std::function<std::vector<std::string>()>& work) {
  if (!ProcessState().is_main_process()) return await_deal(call);
  SlowWork slow(call, SlowWork::Patience::while_bytes_move);
  return slow.finish_and_deal(work_or_fail(slow, work));
}

void await_shared(const storage::Storage& storage, const std::string& folder,
                  const std::string& name) {
  const ProcessState state;
  const Deadline deadline = deadline_after(std::min<Seconds>(state.timeout(), 10s));
  while (std::ranges::count(storage.list(folder), name) == 0) {
    if (Clock::now() >= deadline) {
      throw ConfigError(
          strformat("rank 0 made {}, but node {} does not see it: checkpoints need storage that "
                    "all nodes share, and the same directory on every rank",
                    storage.locate(storage::join(folder, name)), state.node_rank()));
    }
    sleep_until(Clock::now() + 100ms);
    // Makes NFS forget that a name on the way was missing.
    for (storage::Path above = folder; !above.empty();) storage.list(above = above.parent_path());
  }
}

}  // namespace rankwise::checkpoint
