#include "data/order/loader_seed.h"

#include <map>
#include <mutex>
#include <set>

#include "base/environment.h"
#include "data/order/mix.h"
#include "protocol/variables.h"
#include "random/tracker.h"
#include "rankwise/process_state.h"

namespace rankwise::data {

struct SeedTicket {
  std::uint64_t seed = 0;
  std::uint64_t kind = 0;
  bool is_first = false;
  bool is_kept = false;
  bool is_revoked = false;
  std::weak_ptr<void> loop;
};

class SeedSeries {
 public:
  explicit SeedSeries(std::uint64_t base) : base_(base) {}

  std::uint64_t base() const { return base_; }

  std::shared_ptr<SeedTicket> issue(std::uint64_t kind, bool splits) {
    const bool is_alone = ProcessState().world_size() == 1;
    if (!is_alone) revoke_after_a_look();
    const bool is_first = (is_alone || splits) && !std::exchange(has_begun_, true);
    const std::uint64_t hashed = combine(combine(base_, kind), counts_[kind]++) >> kSpareBits;
    return last_ =
               std::make_shared<SeedTicket>(SeedTicket{is_first ? base_ : hashed, kind, is_first});
  }

  Config save() const {
    Config::List counts;
    for (const auto& [kind, count] : counts_) counts.push_back({{"kind", kind}, {"count", count}});
    return {{"base", base_}, {"begun", has_begun_}, {"counts", counts}};
  }

  void restore(const Config& saved) {
    *this = SeedSeries(saved.get<std::uint64_t>("base"));
    has_begun_ = saved.get<bool>("begun");
    for (const Config& entry : saved["counts"].list()) {
      counts_[entry.get<std::uint64_t>("kind")] = entry.get<std::uint64_t>("count");
    }
  }

 private:
  /// Leaves 53, which every reader of JSON keeps.
  static constexpr int kSpareBits = 11;

  // Once for each kind, or a program that takes one batch from each new loader would never get
  // another.
  void revoke_after_a_look() {
    if (!last_ || last_->is_kept || !last_->loop.expired()) return;
    if (!revoked_kinds_.insert(last_->kind).second) return;
    last_->is_revoked = true;
    --counts_[last_->kind];
    if (last_->is_first) has_begun_ = false;
  }

  std::uint64_t base_;
  bool has_begun_ = false;
  std::map<std::uint64_t, std::uint64_t> counts_;
  std::set<std::uint64_t> revoked_kinds_;
  std::shared_ptr<SeedTicket> last_;
};

namespace {

/// What the program has done to seed itself.
struct Origin {
  std::uint64_t seed = 0;
  std::uint64_t program_calls = 0;
  std::uint64_t framework_calls = 0;
};

std::mutex mutex;
Origin framework;
Origin origin_of_series;
std::shared_ptr<SeedSeries> series;

Origin find_origin() {
  const Tracker::ProgramSeed& program = Tracker::of_process().program_seed();
  if (program.calls > 0) return {program.seed, program.calls};
  // Each rank's torch may have a seed of its own, and has unless the program set one.
  const bool has_job_seed = !get_variable(protocol::kSeed).value_or("").empty();
  return has_job_seed || ProcessState().world_size() > 1 ? Origin{job_seed()} : framework;
}

const std::shared_ptr<SeedSeries>& latest_series() {
  const Origin now = find_origin();
  const Origin before = std::exchange(origin_of_series, now);
  // A resume restores the framework's seed, which is then the base that the series was restored to.
  if (!series || now.program_calls != before.program_calls ||
      now.framework_calls != before.framework_calls ||
      (now.seed != before.seed && now.seed != series->base())) {
    series = std::make_shared<SeedSeries>(now.seed);
  }
  return series;
}

}  // namespace

LoaderSeed::LoaderSeed(std::optional<std::uint64_t> given, std::uint64_t kind, bool splits)
    : kind_(kind), splits_(splits) {
  if (given) {
    adopt(*given);
    return;
  }
  const std::lock_guard lock(mutex);
  series_ = latest_series();
  is_bound_ = origin_of_series.program_calls > 0;
}

std::uint64_t LoaderSeed::borrow(const std::shared_ptr<void>& loop) {
  const std::lock_guard lock(mutex);
  ticket().loop = loop;
  is_bound_ = true;
  return ticket_->seed;
}

std::uint64_t LoaderSeed::keep() {
  const std::lock_guard lock(mutex);
  ticket().is_kept = true;
  return ticket_->seed;
}

void LoaderSeed::adopt(std::uint64_t seed) {
  ticket_ = std::make_shared<SeedTicket>(SeedTicket{.seed = seed, .is_kept = true});
  is_bound_ = true;
}

SeedTicket& LoaderSeed::ticket() {
  if (!is_bound_ && std::exchange(series_, latest_series()) != series) ticket_.reset();
  if (!ticket_ || ticket_->is_revoked) ticket_ = series_->issue(kind_, splits_);
  return *ticket_;
}

void set_framework_seed(std::uint64_t seed, std::uint64_t calls) {
  const std::lock_guard lock(mutex);
  framework = {.seed = seed, .framework_calls = calls};
}

Config save_seed_series() {
  const std::lock_guard lock(mutex);
  return series ? series->save() : Config();
}

void restore_seed_series(const Config& saved) {
  const std::lock_guard lock(mutex);
  if (!saved.is_null()) latest_series()->restore(saved);
}

}  // namespace rankwise::data
