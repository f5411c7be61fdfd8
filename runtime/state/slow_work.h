#pragma once

#include <string>
#include <string_view>
#include <thread>
#include <vector>

namespace rankwise {

/// Work that may take any time, such as a download or a save. While this object lives, neither the
/// launcher nor the ranks that wait for this one take it for hung.
class SlowWork {
 public:
  enum class Patience { endless, while_bytes_move };

  /// `call` names the collective in which the others wait.
  explicit SlowWork(std::string call, Patience patience = Patience::endless);
  SlowWork(const SlowWork&) = delete;
  SlowWork& operator=(const SlowWork&) = delete;
  ~SlowWork();

  /// Joins that collective. The result is the value of the lowest rank that gave one.
  std::string finish(std::string_view value = {});
  /// Joins it too, with the values of all ranks as the result of those that want them.
  std::vector<std::string> finish_and_gather(std::string_view value, bool wants_values);
  /// Joins it too. One rank gives a value for each, and every rank gets its own.
  std::string finish_and_deal(const std::vector<std::string>& values);
  /// Makes it throw PeerError with `error` on the other ranks. Throws no Error itself, which would
  /// hide the caller's own.
  void fail(std::string_view error);

 private:
  void stop_beating();

  std::string call_;
  std::jthread beat_;
  int process_;
};

/// The counterpart of SlowWork::finish on a rank that has no work.
std::string await_slow_work(std::string_view call);
/// The same for SlowWork::finish_and_deal.
std::string await_deal(std::string_view call);

/// The message of the exception that is being handled.
std::string current_error_message();

}  // namespace rankwise
