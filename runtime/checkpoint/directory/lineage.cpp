#include "checkpoint/directory/lineage.h"

#include <algorithm>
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
  if (newest() != save) return;
  saves_.pop_back();
  spared_steps_.push_back(save.key.step);
}

std::vector<SaveId> Lineage::add(const SaveId& save, int keep,
                                 std::optional<std::int64_t> sound_step) {
  push(save);
  std::vector<SaveId> pruned, kept;
  while (std::cmp_greater(saves_.size(), keep)) {
    SaveId oldest = std::move(saves_.front());
    saves_.pop_front();
    const bool is_last_sound = oldest.key.step <= sound_step &&
                               saves_.front().key.step > sound_step &&
                               std::ranges::none_of(spared_steps_, [&](std::int64_t step) {
                                 return step > oldest.key.step && step <= sound_step;
                               });
    (oldest == highest_ || oldest == with_files_ || is_last_sound ? kept : pruned)
        .push_back(std::move(oldest));
  }
  saves_.insert(saves_.begin(), kept.begin(), kept.end());
  return pruned;
}

void Lineage::push(const SaveId& save) {
  saves_.push_back(save);
  if (!highest_ || save.key.step > highest_->key.step) highest_ = save;
}

}  // namespace rankwise::checkpoint
