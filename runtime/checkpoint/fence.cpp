#include "checkpoint/fence.h"

#include <algorithm>
#include <cctype>
#include <limits>

#include "base/environment.h"
#include "base/strformat.h"
#include "checkpoint/manifest.h"
#include "protocol/variables.h"

namespace rankwise::checkpoint {

Fence::Fence(const Path& root) {
  const std::optional<std::string> set = get_variable(protocol::kSet);
  if (!set) return;
  const std::string job = set->substr(0, set->find('/'));
  const auto is_plain = [](unsigned char letter) { return std::isalnum(letter) != 0; };
  if (job.empty() || job == *set || !std::ranges::all_of(job, is_plain)) {
    throw ConfigError(
        strformat("{} must be \"<job key>/<set number>\", got \"{:.80}\"", protocol::kSet, *set));
  }
  set_ = parse_integer(strformat("the set number in {}", protocol::kSet),
                       set->substr(job.size() + 1), 0, std::numeric_limits<int>::max());
  sets_ = root / kOwnFolder / job;
}

void Fence::raise() const {
  if (!sets_.empty()) make_folder_and_parents(sets_ / std::to_string(set_));
}

void Fence::check() const {
  if (sets_.empty()) return;
  const std::vector<std::int64_t> sets = numbers_in(sets_);
  if (sets.empty() || sets.front() <= set_) return;
  throw Error(strformat("these pods may no longer write checkpoints: set {} has replaced set {}",
                        sets.front(), set_));
}

}  // namespace rankwise::checkpoint
