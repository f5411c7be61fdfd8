#include "checkpoint/save/meeting.h"

#include <algorithm>
#include <condition_variable>

#include "base/log.h"
#include "base/text.h"
#include "checkpoint/directory/catalog.h"
#include "rankwise/process_state.h"
#include "state/slow_work.h"

namespace rankwise::checkpoint {
namespace {

using namespace std::chrono_literals;

/// Holds each round's decision, and any failure. It stays small, since every rank lists it.
constexpr const char* kResults = "results";
constexpr const char* kFailure = "failure";
constexpr const char* kFirstToFail = "first-to-fail";

}  // namespace

std::string CollectiveMeeting::round(const std::string& name, const Work& work,
                                     const Decide& decide) {
  const std::vector<std::string> results =
      gather_together(strformat("{} ({})", title_, name), ProcessState().is_main_process(), work);
  return together(strformat("{} (end of {})", title_, name), ProcessState().is_main_process(),
                  [&] { return decide(results); });
}

ReceiptMeeting::ReceiptMeeting(storage::Storage& storage, std::string folder, std::stop_token stop)
    : storage_(storage),
      folder_(std::move(folder)),
      stop_(std::move(stop)),
      rank_(ProcessState().rank()),
      world_size_(ProcessState().world_size()) {}

std::string ReceiptMeeting::round(const std::string& name, const Work& work,
                                  const Decide& decide) try {
  std::string own = work();
  if (rank_ == 0) return collect_and_decide(name, std::move(own), decide);
  write_text(storage_, strformat("{}/{}/{}", folder_, name, rank_), own);
  wait_until([&] {
    return std::ranges::count(storage_.list(storage::join(folder_, kResults)), name) > 0;
  });
  return read(storage::join(kResults, name));
} catch (const FailedElsewhere&) {
  throw;
} catch (...) {
  tell_of_failure(current_error_message());
  throw;
}

void ReceiptMeeting::wait_until(const std::function<bool()>& is_done) const {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any stopped;
  for (auto pause = 2ms; !is_done(); pause = std::min(2 * pause, 250ms)) {
    if (world_size_ > 1 &&
        std::ranges::count(storage_.list(storage::join(folder_, kResults)), kFailure) > 0) {
      throw FailedElsewhere(harmless_tail(read(storage::join(kResults, kFailure)), 8192));
    }
    if (stopped.wait_for(lock, stop_, pause, [&] { return stop_.stop_requested(); })) {
      throw Error("it was given up before the write in the background was done");
    }
  }
}

std::string ReceiptMeeting::collect_and_decide(const std::string& name, std::string own,
                                               const Decide& decide) {
  std::vector<std::string> results{std::move(own)};
  if (world_size_ == 1) return decide(results);
  wait_until([&] {
    return std::ssize(numbers_among(storage_.list(storage::join(folder_, name)))) ==
           world_size_ - 1;
  });
  for (int rank = 1; rank < world_size_; ++rank)
    results.push_back(read(strformat("{}/{}", name, rank)));
  std::string decision = decide(results);
  write_text(storage_, strformat("{}/{}/{}", folder_, kResults, name), decision);
  return decision;
}

std::string ReceiptMeeting::read(const std::string& name) const {
  const std::string receipt = storage::join(folder_, name);
  std::optional<std::string> text = read_text(storage_, receipt, kMaxJsonBytes);
  if (!text) throw storage::Missing(storage_.locate(receipt) + " has gone");
  return std::move(*text);
}

void ReceiptMeeting::tell_of_failure(const std::string& error) const try {
  if (world_size_ == 1) return;
  // Only `create` picks one writer, and only `write_text` never shows a file without its text.
  if (!storage_.create(storage::join(folder_, kFirstToFail), std::to_string(rank_))) return;
  write_text(storage_, strformat("{}/{}/{}", folder_, kResults, kFailure),
             strformat("rank {} failed to finish a save: {}", rank_, error));
} catch (const Error& untold) {
  log_debug("cannot tell the other ranks of an error: {}", untold.what());
}

}  // namespace rankwise::checkpoint
