#include "agent/code/workspace.h"

#include <algorithm>
#include <cstring>
#include <fstream>
#include <sstream>
#include <thread>
#include <utility>

#include "base/log.h"
#include "base/text.h"
#include "protocol/greeting.h"

namespace rankwise::agent {
namespace {

constexpr long kMaxServers = 16;
constexpr Seconds kPollInterval{0.005};
constexpr Seconds kRetryInterval{0.25};
constexpr int kFailuresToMention = 40;
/// A kubelet looks at a pod's Secrets again about once a minute.
constexpr Seconds kMountPatience{100};

std::string read_mounted(const protocol::Code& code) {
  const Deadline deadline = deadline_after(kMountPatience);
  std::ostringstream archive;
  for (int part = 0; part < code.parts; ++part) {
    const std::string path = strformat("{}/{}", protocol::kCodeFolder, part);
    for (bool has_said = false; !std::filesystem::exists(path);) {
      const std::string what = strformat("part {} of the Secrets of code {}", part, code.version);
      if (Clock::now() >= deadline) throw Error(what + " is missing; push the code again");
      if (!std::exchange(has_said, true)) log_warning("waiting for {}", what);
      sleep_until(deadline_after(kRetryInterval));
    }
    archive << std::ifstream(path, std::ios::binary).rdbuf();
  }
  return std::move(archive).str();
}

std::set<std::string> paths_named_by(const std::vector<std::string>& setup) {
  std::set<std::string> paths;
  for (std::string word : setup) {
    std::ranges::replace_if(
        word, [](char letter) { return std::strchr("'\";&|<>()=", letter); }, ' ');
    std::istringstream parts(word);
    for (std::string part; parts >> part;)
      paths.insert(std::filesystem::path(part).lexically_normal());
  }
  return paths;
}

}  // namespace

Workspace::Workspace(const LaunchOptions& options)
    : options_(options),
      folder_(protocol::kWorkspaceFolder),
      present_(options.code.version),
      expected_(present_),
      required_(present_) {
  if (options.code.parts == 0) return;
  shelf_->put(present_, read_mounted(options.code));
  shelf_->pin(present_);
  folder_.update(protocol::Archive(*shelf_->find(present_)));
}

void Workspace::serve(Channel channel) {
  if (options_.code.parts == 0 || shelf_.use_count() > kMaxServers) return;
  std::thread([channel = std::move(channel), shelf = shelf_]() mutable {
    serve_code(channel, *shelf);
  }).detach();
}

bool Workspace::has(const std::string& version) const { return shelf_->find(version) != nullptr; }

void Workspace::require(const std::string& version, std::int64_t revision) {
  // Someone may have edited the files through exec, and pushes the same code to undo that.
  if (revision > revision_ && version == required_) is_due_ = true;
  revision_ = std::max(revision_, revision);
  required_ = expected_ = version.empty() ? present_ : version;
}

Deadline Workspace::advance(const Surroundings& around, Time now) {
  const std::string& target = around.has_ranks ? required_ : expected_;
  if (const auto archive = target != present_ || is_due_ ? shelf_->find(target) : nullptr)
    switch_to(target, *archive, around);
  around.spawner.await_code(target != present_);
  const std::string& wanted = target != present_ ? target : expected_;
  return wanted == present_ || has(wanted) ? kNoDeadline : fetch(wanted, around, now);
}

Deadline Workspace::fetch(const std::string& version, const Surroundings& around, Time now) {
  if (fetch_.valid() && fetch_.wait_for(Seconds(0)) == std::future_status::ready) {
    try {
      fetch_.get();
      failures_ = 0;
    } catch (const Error& error) {
      next_fetch_ = after(now, kRetryInterval);
      if (++failures_ == kFailuresToMention)
        around.console.say(LogLevel::warning,
                           strformat("waiting for the pushed code: {}", error.what()));
    }
  }
  if (!fetch_.valid() && now >= next_fetch_ && around.coordinator) {
    const AgentAddress agent{around.coordinator->host, around.coordinator->port,
                             protocol::token_of_set(options_.token, options_.set)};
    std::packaged_task<void()> task(
        [agent, version, shelf = shelf_] { shelf->put(version, take_code(agent, version)); });
    fetch_ = task.get_future();
    std::thread(std::move(task)).detach();
  }
  return after(now, fetch_.valid() ? kPollInterval : kRetryInterval);
}

void Workspace::switch_to(const std::string& version, const std::string& archive,
                          const Surroundings& around) {
  const std::vector<std::string> changed = folder_.update(protocol::Archive(archive));
  shelf_->pin(present_ = version);
  is_due_ = false;
  around.console.say(LogLevel::info, strformat("switched to code {:.12}; files changed: {}",
                                               version, changed.size()));
  for (const std::string& name : folder_.displaced()) {
    around.console.say(
        LogLevel::warning,
        strformat(
            "the code needs the place of something that this pod has written, which is now {}",
            one_line(name)));
  }
  for (const std::string& path : paths_named_by(options_.setup)) {
    if (std::ranges::count(changed, path) == 0) continue;
    around.console.say(LogLevel::warning,
                       strformat("{} has changed, and a pod runs its setup only once; for new "
                                 "pods, use submit --replace",
                                 one_line(path)));
  }
  around.spawner.note_code(version, changed);
}

}  // namespace rankwise::agent
