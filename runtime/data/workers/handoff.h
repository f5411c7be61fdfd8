#pragma once

#include <cstddef>
#include <span>

namespace rankwise::data {

/// Copies bytes that another core will read next, past the caches where the processor can.
/// A reused slot still lies in the consumer's cache, and ordinary stores would first fetch each
/// line from there, which takes longer than the copy.
void copy_for_another_core(std::span<const std::byte> source, std::byte* target);
/// Must come between such copies and telling the other core. Slots do it as they are published.
void finish_copies();

}  // namespace rankwise::data
