#include "state/heartbeat.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <new>
#include <sstream>

#include "base/environment.h"
#include "base/errors.h"
#include "base/log.h"
#include "base/text.h"
#include "net/descriptor_passing.h"
#include "net/socket.h"
#include "protocol/heartbeat_page.h"
#include "protocol/variables.h"

namespace rankwise::heartbeat {
namespace {

using namespace protocol;

thread_local bool reports_progress = false;

std::int64_t now() { return std::chrono::nanoseconds(Clock::now().time_since_epoch()).count(); }

HeartbeatPage* share_page(const std::string& sockets) {
  const auto rank = get_variable(kRank);
  if (!rank) throw ConfigError(strformat("{} is not set", kRank));
  const Fd memory(::memfd_create("rankwise-heartbeat", MFD_CLOEXEC));
  if (!memory || ::ftruncate(memory.get(), sizeof(HeartbeatPage)) != 0) {
    throw_errno("cannot make shared memory");
  }
  void* address =
      ::mmap(nullptr, sizeof(HeartbeatPage), PROT_READ | PROT_WRITE, MAP_SHARED, memory.get(), 0);
  if (address == MAP_FAILED) throw_errno("cannot map shared memory");
  auto* page = new (address) HeartbeatPage;
  page->rank = parse_integer(kRank, *rank, 0, INT32_MAX);
  std::istringstream names(sockets);
  for (std::string name; std::getline(names, name, ',');) {
    send_parcel(connect_local(name), "P", {memory.get()});
  }
  return page;
}

/// This process's page, opened on first use.
class Publisher {
 public:
  static Publisher& instance() {
    // Never destroyed: other threads may beat while the process exits.
    static Publisher* const publisher = [] {
      // A forked child may be another rank, and the lock's holder does not exist in it.
      ::pthread_atfork(nullptr, nullptr, [] { new (&instance()) Publisher; });
      return new Publisher;
    }();
    return *publisher;
  }

  template <class Change>
  void update(Change change) {
    const std::scoped_lock lock(mutex_);
    if (!std::exchange(opened_, true)) open();
    if (page_ == nullptr) return;
    const std::atomic_ref sequence(page_->sequence);
    sequence.fetch_add(1, std::memory_order_acq_rel);
    change(*page_);
    sequence.fetch_add(1, std::memory_order_release);
  }

 private:
  void open() {
    const std::string sockets = get_variable(kAgentSocketsVariable).value_or("");
    try {
      if (!sockets.empty()) page_ = share_page(sockets);
    } catch (const Error& error) {
      log_warning("the agent will not see this rank's progress: {}", error.what());
    }
  }

  std::mutex mutex_;
  bool opened_ = false;
  HeartbeatPage* page_ = nullptr;
};

void beat(HeartbeatPage& page) {
  page.last_beat_at = now();
  if (page.first_beat_at == HeartbeatPage::kUnknown) page.first_beat_at = page.last_beat_at;
}

/// The latest is kept last, and a new name on a full page takes the place of the stalest.
void record_metric(HeartbeatPage& page, const std::string& name, double value) {
  auto* const begin = page.metrics.begin();
  auto* slot = std::find_if(begin, begin + page.metric_count,
                            [&](const auto& metric) { return name == metric.name.data(); });
  if (slot == page.metrics.end()) slot = begin;
  if (slot == begin + page.metric_count) ++page.metric_count;
  *slot = {.value = value};
  name.copy(slot->name.data(), kMaxMetricNameBytes);
  std::rotate(slot, slot + 1, begin + page.metric_count);
}

bool is_metric_name(const std::string& name) {
  if (name.empty() || name.size() > kMaxMetricNameBytes) return false;
  if (std::ranges::all_of(name, [](char c) { return c >= ' ' && c <= '~'; })) return true;
  return name.find_first_of("\n\t") == std::string::npos &&
         harmless_tail(name, name.size()) == name;
}

void check_progress(std::int64_t step, std::optional<std::int64_t> total_steps,
                    const std::map<std::string, double>& metrics) {
  if (step < 0) throw ConfigError(strformat("report: step must not be negative, got {}", step));
  if (total_steps.value_or(0) < 0) {
    throw ConfigError(strformat("report: total_steps must not be negative, got {}", *total_steps));
  }
  if (metrics.size() > kMaxMetrics) {
    throw ConfigError(
        strformat("report takes at most {} metrics, got {}", kMaxMetrics, metrics.size()));
  }
  for (const auto& [name, value] : metrics) {
    if (is_metric_name(name)) continue;
    throw ConfigError(strformat("report: a metric's name is 1 to {} printable bytes, got \"{}\"",
                                kMaxMetricNameBytes, harmless_tail(name, 100)));
  }
}

}  // namespace

void send_progress(std::int64_t step, std::optional<std::int64_t> total_steps,
                   const std::map<std::string, double>& metrics) {
  check_progress(step, total_steps, metrics);
  reports_progress = true;
  Publisher::instance().update([&](HeartbeatPage& page) {
    beat(page);
    page.step = step;
    if (page.first_step == HeartbeatPage::kUnknown)
      page.first_step = std::max<std::int64_t>(step - 1, 0);
    if (page.stepped_at == HeartbeatPage::kUnknown && step > page.first_step) {
      page.stepped_at = page.last_beat_at;
      page.first_new_step = step;
    }
    if (total_steps) page.total_steps = *total_steps;
    for (const auto& [name, value] : metrics) record_metric(page, name, value);
  });
}

void send_batch_delivered(std::chrono::nanoseconds waited) {
  Publisher::instance().update([&](HeartbeatPage& page) {
    // The first wait is the workers' start, which says nothing of their speed.
    const bool is_first = page.waited_for_data == HeartbeatPage::kUnknown;
    page.waited_for_data = is_first ? 0 : page.waited_for_data + waited.count();
    beat(page);
  });
}

void send_waited_for_peers(std::chrono::nanoseconds waited) {
  Publisher::instance().update([&](HeartbeatPage& page) {
    page.waited_for_peers = std::max<std::int64_t>(page.waited_for_peers, 0) + waited.count();
  });
}

PeerWait::~PeerWait() {
  if (reports_progress) send_waited_for_peers(Clock::now() - began_);
}

void send_heartbeat() {
  // Not a first beat: a script that never reports must still be judged by its output.
  Publisher::instance().update([](HeartbeatPage& page) { page.last_beat_at = now(); });
}

void send_saving(std::optional<std::int64_t> step) {
  Publisher::instance().update(
      [&](HeartbeatPage& page) { page.saving_step = step.value_or(HeartbeatPage::kUnknown); });
}

void send_joining() {
  Publisher::instance().update([](HeartbeatPage& page) {
    if (page.joining_at == HeartbeatPage::kUnknown) page.joining_at = now();
  });
}

void send_joined() {
  Publisher::instance().update([](HeartbeatPage& page) {
    if (page.resumed_at == HeartbeatPage::kUnknown && page.stepped_at == HeartbeatPage::kUnknown)
      page.joined_at = now();
  });
}

void send_resumed(std::int64_t step) {
  Publisher::instance().update([&](HeartbeatPage& page) {
    if (page.stepped_at == HeartbeatPage::kUnknown) page.resumed_at = now();
    if (page.step == HeartbeatPage::kUnknown) page.first_step = step;
  });
}

void send_saved(std::int64_t step) {
  Publisher::instance().update([&](HeartbeatPage& page) { page.saved_step = step; });
}

void send_safe(std::int64_t step) {
  Publisher::instance().update([&](HeartbeatPage& page) { page.safe_step = step; });
}

void send_storage_problem(const std::string& problem) {
  Publisher::instance().update([&](HeartbeatPage& page) {
    page.storage_problem = {};
    problem.copy(page.storage_problem.data(), page.storage_problem.size() - 1);
  });
}

void send_time_saving(std::chrono::nanoseconds time) {
  Publisher::instance().update([&](HeartbeatPage& page) { page.time_saving += time.count(); });
}

void send_diverged(std::int64_t step, std::optional<std::int64_t> finite_step) {
  Publisher::instance().update([&](HeartbeatPage& page) {
    page.diverged_step = step;
    page.unsound_from = finite_step.value_or(page.first_step);
  });
}

void send_stopping() {
  Publisher::instance().update([](HeartbeatPage& page) { page.stopped_at = now(); });
}

void send_peer_failed() {
  Publisher::instance().update([](HeartbeatPage& page) { page.peer_failed_at = now(); });
}

}  // namespace rankwise::heartbeat
