#pragma once

#include <deque>
#include <random>
#include <vector>

#include "agent/timing.h"

namespace rankwise::simulator {

using agent::Seconds;
using agent::Time;

class Dice {
 public:
  explicit Dice(unsigned seed) : random_(seed) {}
  int pick(std::size_t choices) { return static_cast<int>(random_() % choices); }
  bool one_in(int chances) { return has_mishaps && pick(chances) == 0; }

  bool has_mishaps = true;

 private:
  std::minstd_rand random_;
};

/// One direction of a connection. It keeps order, as TCP does, but its messages come late, come
/// again long afterwards, or are lost when the sender gives up.
template <class Message>
class Wire {
 public:
  void send(const Message& message, Time now, Dice& dice) {
    const Time due = now + std::chrono::milliseconds(
                               dice.one_in(8) ? dice.pick(dice.one_in(8) ? 3000 : 300) : 0);
    queue_.emplace_back(due, message);
    if (dice.one_in(10)) {
      queue_.emplace_back(due, kept_.value_or(message));
      kept_ = message;
    }
  }
  /// The receiver sees the end once it has read the rest.
  void close(bool loses_the_rest) {
    is_closed_ = true;
    if (loses_the_rest) queue_.clear();
  }
  bool has_ended() const { return is_closed_ && queue_.empty(); }

  Deadline next_due() const { return queue_.empty() ? kNoDeadline : queue_.front().first; }
  std::vector<Message> take_due(Time now) {
    std::vector<Message> due;
    for (; next_due() <= now; queue_.pop_front()) due.push_back(std::move(queue_.front().second));
    return due;
  }

 private:
  std::deque<std::pair<Time, Message>> queue_;
  std::optional<Message> kept_;
  bool is_closed_ = false;
};

}  // namespace rankwise::simulator
