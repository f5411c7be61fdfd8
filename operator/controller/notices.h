#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "controller/options.h"
#include "kube/informer.h"

namespace rankwise::controller {

/// Watches the cluster's Nodes for the taints and conditions that announce a loss. Thread-safe.
class Notices {
 public:
  using ByMachine = std::map<std::string, job::Notice>;

  /// `on_change` may be called before this returns.
  Notices(const kube::Client& client, const NoticeRules& rules, std::function<void()> on_change);

  /// Null until the Nodes have been listed, which needs the right to read them.
  std::shared_ptr<const ByMachine> current() const;

 private:
  struct NodeView {
    std::string name;
    std::optional<job::Notice> notice;
  };

  void follow(const NodeView* before, const NodeView* after);

  std::function<void()> on_change_;
  mutable std::mutex mutex_;
  /// Null once it is out of date.
  mutable std::shared_ptr<const ByMachine> current_;
  kube::Informer<NodeView> nodes_;
};

}  // namespace rankwise::controller
