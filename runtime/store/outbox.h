#pragma once

#include <cstddef>
#include <deque>

#include "base/fd.h"
#include "store/rounds.h"

namespace rankwise::store {

/// Writes messages as Channel frames them, without the copy that Channel makes for each receiver.
class Outbox {
 public:
  void push(Message message) { queue_.push_back(std::move(message)); }
  /// Writes what the socket takes now; true when nothing is left. What a closed socket will never
  /// take is discarded: its reading side reports the loss.
  bool flush(const Fd& socket);

 private:
  std::deque<Message> queue_;
  /// Of the first message, with its length.
  std::size_t sent_ = 0;
};

}  // namespace rankwise::store
