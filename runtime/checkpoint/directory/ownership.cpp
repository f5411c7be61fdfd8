#include "checkpoint/directory/ownership.h"

#include <condition_variable>
#include <limits>

#include "base/log.h"
#include "base/system.h"
#include "base/text.h"
#include "base/wait.h"
#include "checkpoint/directory/catalog.h"
#include "store/quiet_thread.h"

namespace rankwise::checkpoint {
namespace {

using namespace std::chrono_literals;

constexpr const char* kClaims = "_rankwise/owner";
constexpr std::uint64_t kMaxClaimBytes = 65536;
/// A holder on another machine counts as gone when its sign of life stays the same for this long.
constexpr auto kSilence = 15s;
constexpr auto kBeatPause = 4s;
/// As long as a random name, which is each other sign of life.
constexpr std::string_view kEnded = "the writer ended";

std::string claim_file(std::int64_t run) { return strformat("{}/{}", kClaims, run); }
std::string beat_file(std::int64_t run) { return claim_file(run) + ".alive"; }

std::string describe(const Claimant& holder) {
  return strformat("process {} on {}", holder.process, harmless_tail(holder.host, 80));
}

void write_beat(Storage& storage, std::int64_t run, std::string_view text) try {
  // Never a new file: somebody may be removing the directory.
  storage.overwrite(beat_file(run), text);
} catch (const std::exception& error) {
  log_debug("cannot leave a sign of life: {}", error.what());
}

}  // namespace

Ownership::Ownership(Storage& storage, Claimant claimant)
    : storage_(storage), claimant_(std::move(claimant)), last_(read_last(storage)) {
  if (!last_.claim || adopt(last_)) return;
  const Succession succession = judge(*last_.claim, claimant_);
  if (succession.needs_holder_gone && holder_is_alive()) {
    refuse(claimant_, "is being written by another launch, " + describe(last_.claim->holder));
  }
  if (succession.is_immediate) hold(run());
}

Ownership::~Ownership() {
  if (!beat_.joinable()) return;
  stop_beating();
  write_beat(storage_, last_.run, kEnded);
}

std::string Ownership::directory_id(const Storage& storage) {
  const LastClaim last = read_last(storage);
  return last.claim ? last.claim->directory_id : "";
}

void Ownership::hold(std::int64_t run) {
  follow(read_last(storage_));
  if (is_held_ && run <= last_.run) return;
  run = std::max(run, last_.run + 1);
  const Claim claim = next_claim(last_.claim, claimant_);
  if (!storage_.create(claim_file(run), to_config(claim).dump())) {
    refuse(claimant_, "was claimed by another launch at the same moment");
  }
  stop_beating();
  last_ = {run, claim};
  is_held_ = true;
  check();
  for (const std::string& name : storage_.list(kClaims)) {
    const auto number = numbers_among({name.substr(0, name.find('.'))});
    if (!number.empty() && number[0] < run) storage_.remove(storage::join(kClaims, name));
  }
  if (!claimant_.is_in_kubernetes()) start_beating();
}

void Ownership::check() { follow(read_last(storage_)); }

Ownership::LastClaim Ownership::read_last(const Storage& storage) {
  LastClaim last;
  for (const std::int64_t run : numbers_among(storage.list(kClaims))) {
    if (run == std::numeric_limits<std::int64_t>::max()) continue;
    last.run = std::max(last.run, run);
    try {
      const std::optional<std::string> text = read_text(storage, claim_file(run), kMaxClaimBytes);
      if (text) return {last.run, claim_from(Config::parse(*text))};
    } catch (const ConfigError& error) {
      log_warning("passing over the claim {}: {}", storage.locate(claim_file(run)), error.what());
    }
  }
  return last;
}

bool Ownership::holder_is_alive() const {
  const Claimant& holder = last_.claim->holder;
  const auto sign_of_life = [&] {
    return read_text(storage_, beat_file(last_.run), kMaxClaimBytes);
  };
  const std::optional<std::string> first = sign_of_life();
  if (first == kEnded) return false;
  if (holder.process_space == claimant_.process_space) {
    if (!holder.is_running()) return false;
    // Under another name, this may be a copy of its directory.
    if (holder.location == claimant_.location) return true;
  }
  log_info("waiting up to {} s to learn whether {} still writes to {}", kSilence.count(),
           describe(holder), claimant_.location);
  for (const Deadline deadline = Clock::now() + kSilence; Clock::now() < deadline;) {
    sleep_until(Clock::now() + 500ms);
    if (const auto later = sign_of_life(); later != first) return later != kEnded;
  }
  return false;
}

/// Accepts what has happened to the claims since the last look, or throws.
void Ownership::follow(LastClaim found) {
  const auto nonce_of = [](const LastClaim& last) { return last.claim ? last.claim->nonce : ""; };
  if (nonce_of(found) == nonce_of(last_) && found.run <= last_.run) return;
  if (!found.claim && found.run <= last_.run) {
    // Somebody has cleared them away, which is no reason to lose a save.
    if (is_held_) write_text(storage_, claim_file(last_.run), to_config(*last_.claim).dump());
    return;
  }
  if (adopt(found)) return;
  const Succession succession = found.claim ? judge(*found.claim, claimant_) : Succession{};
  // The pods that these replace may have saved since these began.
  const bool is_predecessor =
      found.claim && succession.is_immediate && !succession.needs_holder_gone;
  if (!is_held_ && is_predecessor) {
    last_ = std::move(found);
    return;
  }
  refuse(claimant_, strformat("has been taken over by {}, so this one may no longer write there; a "
                              "new launch resumes from the latest checkpoint",
                              found.claim ? "another launch, " + describe(found.claim->holder)
                                          : "another launch"));
}

/// A rank and its vault each make claims for both.
bool Ownership::adopt(const LastClaim& found) {
  if (!found.claim || found.claim->holder.writer != claimant_.writer) return false;
  stop_beating();
  last_ = found;
  is_held_ = true;
  if (!claimant_.is_in_kubernetes()) start_beating();
  return true;
}

void Ownership::start_beating() {
  write_text(storage_, beat_file(last_.run), random_name());
  beat_ = store::start_quiet_thread(
      [&storage = storage_, run = last_.run](const std::stop_token& stop) {
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any stopped;
        while (!stopped.wait_for(lock, stop, kBeatPause, [&] { return stop.stop_requested(); })) {
          write_beat(storage, run, random_name());
        }
      });
}

void Ownership::stop_beating() { beat_ = {}; }

}  // namespace rankwise::checkpoint
