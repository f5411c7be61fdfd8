#include "agent/cache/sharing.h"

#include <thread>

#include "agent/cache/folder.h"
#include "agent/cache/transfer.h"
#include "base/strformat.h"
#include "net/socket.h"
#include "protocol/greeting.h"
#include "rankwise/error.h"

namespace rankwise::agent {
namespace {

constexpr long kMaxServers = 8;
constexpr Seconds kLongestWait{10};
constexpr Seconds kPollInterval{0.02};
constexpr Seconds kSpareInterval{3};
constexpr Seconds kMemberInterval{30};
constexpr int kFailuresToMention = 5;

}  // namespace

CacheSharing::CacheSharing(Console& console, const LaunchOptions& options)
    : console_(console),
      options_(options),
      processor_(options.cache_folder.empty() ? "" : processor_mark()),
      is_warm_(options.cache_folder.empty() || !options.is_newcomer()) {}

void CacheSharing::serve(Channel channel) {
  if (servers_.use_count() > kMaxServers) return;
  std::thread([channel = std::move(channel), folder = options_.cache_folder, processor = processor_,
               counted = servers_]() mutable {
    serve_cache(channel, folder, processor);
  }).detach();
}

Deadline CacheSharing::advance(Time now, const std::optional<Destination>& coordinator) {
  if (options_.cache_folder.empty()) return kNoDeadline;
  if (fetch_.valid() && fetch_.wait_for(Seconds(0)) == std::future_status::ready) end_fetch(now);
  if (coordinator && !warm_by_) {
    warm_by_ = after(now, kLongestWait);
    // The job's first pods all begin with nothing.
    if (is_warm_) next_fetch_ = after(now, kMemberInterval);
  }
  if (!coordinator || now >= warm_by_) is_warm_ = is_warm_ || warm_by_.has_value();
  if (coordinator && !fetch_.valid() && now >= next_fetch_) begin_fetch(*coordinator);
  if (fetch_.valid()) return after(now, kPollInterval);
  return coordinator ? next_fetch_ : kNoDeadline;
}

void CacheSharing::begin_fetch(const Destination& coordinator) {
  const Config greeting = protocol::greeting(protocol::kCachePurpose,
                                             protocol::token_of_set(options_.token, options_.set));
  std::packaged_task<std::size_t()> task([coordinator, greeting = greeting.dump(),
                                          folder = options_.cache_folder, processor = processor_,
                                          prefix = has_had_ranks_ && is_warm_ ? kJaxCache : ""] {
    const Deadline deadline = deadline_after(Seconds(3));
    Channel channel(connect_tcp(coordinator.host, coordinator.port, deadline), 0);
    channel.send(greeting, deadline);
    return fetch_cache(channel, folder, processor, prefix);
  });
  fetch_ = task.get_future();
  std::thread(std::move(task)).detach();
}

void CacheSharing::end_fetch(Time now) {
  const Seconds usual = has_had_ranks_ ? kMemberInterval : kSpareInterval;
  try {
    const std::size_t files = fetch_.get();
    if (files > 0)
      console_.say(LogLevel::info,
                   strformat("took {} files from the coordinator's compile cache", files));
    is_warm_ = true;
    failures_ = 0;
  } catch (const Error& error) {
    if (++failures_ == kFailuresToMention) {
      console_.say(LogLevel::warning,
                   strformat("cannot copy the coordinator's compile cache, so this node may have "
                             "to compile anew: {}",
                             error.what()));
    }
  }
  next_fetch_ = after(now, is_warm_ ? usual : Seconds(0.5));
}

}  // namespace rankwise::agent
