#include "checkpoint/directory/lineage.h"

#include <ranges>
#include <utility>

namespace rankwise::checkpoint {

Lineage::Lineage(const std::vector<SaveId>& ancestors) {
  for (const SaveId& save : std::views::reverse(ancestors)) push(save);
}

std::optional<SaveId> Lineage::newest() const {
  return saves_.empty() ? std::nullopt : std::optional(saves_.back());
}

void Lineage::spare(const SaveId& save) {
  if (newest() == save) saves_.pop_back();
}

std::vector<SaveId> Lineage::add(const SaveId& save, int keep) {
  push(save);
  std::vector<SaveId> pruned;
  bool keeps_highest = false;
  for (; std::cmp_greater(saves_.size(), keep); saves_.pop_front()) {
    if (saves_.front() == highest_) {
      keeps_highest = true;
    } else {
      pruned.push_back(saves_.front());
    }
  }
  if (keeps_highest) saves_.push_front(*highest_);
  return pruned;
}

void Lineage::push(const SaveId& save) {
  saves_.push_back(save);
  if (!highest_ || save.key.step > highest_->key.step) highest_ = save;
}

}  // namespace rankwise::checkpoint
