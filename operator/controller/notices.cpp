#include "controller/notices.h"

#include "base/json_path.h"

namespace rankwise::controller {
namespace {

constexpr kube::Resource kNodes{"v1", "nodes"};
constexpr const char* kWithNotice = "notice";

/// The one that leaves the least time.
std::optional<job::Notice> notice_on(const Json& node, const NoticeRules& rules) {
  std::optional<job::Notice> found;
  const auto consider = [&](const NoticeRules::LeadTimes& known, const char* kind,
                            const std::string& name) {
    const auto rule = known.find(name);
    if (rule == known.end()) return;
    const auto never = std::chrono::seconds::max();
    if (!found || rule->second.value_or(never) < found->lead_time.value_or(never))
      found = {kind + name, rule->second};
  };
  for (const Json& taint : items_at(node, "spec", "taints"))
    consider(rules.taints, "the taint ", text_at(taint, "key"));
  for (const Json& condition : items_at(node, "status", "conditions")) {
    if (text_at(condition, "status") == "True")
      consider(rules.conditions, "the condition ", text_at(condition, "type"));
  }
  return found;
}

}  // namespace

Notices::Notices(const kube::Client& client, const NoticeRules& rules,
                 std::function<void()> on_change)
    : on_change_(std::move(on_change)),
      nodes_(client, {kNodes},
             {.project =
                  [rules](const Json& node) {
                    return NodeView{text_at(node, "metadata", "name"), notice_on(node, rules)};
                  },
              .group = [](const NodeView& node) { return node.notice ? kWithNotice : ""; },
              .changed = [this](const NodeView* before,
                                const NodeView* after) { follow(before, after); }}) {}

void Notices::follow(const NodeView* before, const NodeView* after) {
  const auto notice_of = [](const NodeView* node) {
    return node != nullptr ? node->notice : std::nullopt;
  };
  if (notice_of(before) == notice_of(after)) return;
  {
    const std::lock_guard lock(mutex_);
    current_.reset();
  }
  on_change_();
}

std::shared_ptr<const Notices::ByMachine> Notices::current() const {
  if (!nodes_.wait_until_synced(Clock::now())) return nullptr;
  const std::lock_guard lock(mutex_);
  if (current_) return current_;
  ByMachine notices;
  for (const auto& node : nodes_.in_group(kWithNotice)) notices[node->name] = *node->notice;
  return current_ = std::make_shared<const ByMachine>(std::move(notices));
}

}  // namespace rankwise::controller
