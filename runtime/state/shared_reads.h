#pragma once

#include <compare>
#include <cstdint>

/// Replicas that each read a slice of one order are right only if all of them do, and in the same
/// order. Reading involves no other rank, so they compare notes at their next collective.
namespace rankwise {

struct SharedData {
  std::uint64_t samples = 0;
  bool is_shuffled = false;

  auto operator<=>(const SharedData&) const = default;
};

/// Only a process's first read of such data is compared. `selection` is a hash of which samples it
/// holds, or 0 if that is not known.
void begin_shared_read(const SharedData& data, std::uint64_t seed, std::uint64_t epoch,
                       std::uint64_t selection);
void finish_shared_read(const SharedData& data);

/// Whether this rank has notes that have not been compared.
bool has_new_shared_reads();
/// Collective, for when any rank has. Throws ConfigError on all ranks if they do not fit together.
void compare_shared_reads();

}  // namespace rankwise
