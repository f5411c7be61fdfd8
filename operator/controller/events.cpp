#include "base/strformat.h"
#include "base/text.h"
#include "base/wait.h"
#include "controller/executor.h"
#include "controller/json_log.h"

namespace rankwise::controller {
namespace {

/// True once a minute at most, because what stops one job's Events usually stops those of all.
bool is_time_to_warn() {
  static std::atomic<Deadline> quiet_until{Deadline::min()};
  const Deadline now = Clock::now();
  Deadline until = quiet_until.load();
  return now >= until && quiet_until.compare_exchange_strong(until, now + std::chrono::minutes(1));
}

}  // namespace

void Executor::post_events() const {
  for (const job::Event& event : decision_.events) {
    log_job(event.is_warning ? LogLevel::warning : LogLevel::info, job_,
            strformat("{}: {}", event.reason, event.message));
    try {
      post_event(event);
    } catch (const Error& error) {  // the status says the same, so an Event is not worth a retry
      log_job(is_time_to_warn() ? LogLevel::warning : LogLevel::debug, job_,
              strformat("cannot post an Event: {}", error.what()));
    }
  }
}

void Executor::post_event(const job::Event& event) const {
  const auto now = std::chrono::system_clock::now();
  const std::string time = job::format_timestamp(std::chrono::floor<std::chrono::seconds>(now));
  context_.client.create(
      target(kube::kEvents),
      {{"apiVersion", "v1"},
       {"kind", "Event"},
       {"metadata", {{"name", strformat("{}.{:x}", job_.name, now.time_since_epoch().count())}}},
       {"involvedObject",
        {{"apiVersion", job::kApiVersion},
         {"kind", job::kKind},
         {"namespace", job_.ns},
         {"name", job_.name},
         {"uid", job_.uid}}},
       {"type", event.is_warning ? "Warning" : "Normal"},
       {"reason", event.reason},
       {"message", one_line(event.message, 1000)},
       {"source", {{"component", "rankwise-operator"}}},
       {"firstTimestamp", time},
       {"lastTimestamp", time},
       {"count", 1}});
}

}  // namespace rankwise::controller
