#pragma once

#include <optional>
#include <string_view>

#include "state/slow_work.h"

namespace rankwise {

/// One pass through `main_process_first` or its local form. The constructor returns when this rank
/// may run the body; call finish or fail after it.
class GoingFirst {
 public:
  enum class Leader { main, local_main };

  explicit GoingFirst(Leader leader);
  GoingFirst(const GoingFirst&) = delete;
  GoingFirst& operator=(const GoingFirst&) = delete;
  ~GoingFirst() { leave(); }

  void finish();
  void fail(std::string_view error);

 private:
  void leave();

  bool is_outermost_ = false;
  std::optional<SlowWork> work_;
};

}  // namespace rankwise
