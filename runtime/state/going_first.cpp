#include "state/going_first.h"

#include <atomic>
#include <utility>

#include "rankwise/process_state.h"

namespace rankwise {
namespace {

/// Of the block that this process is in.
std::atomic<std::optional<GoingFirst::Leader>> current_leader;

void go_first(GoingFirst::Leader leader, const std::function<void()>& body) {
  GoingFirst pass(leader);
  try {
    body();
  } catch (...) {
    pass.fail(current_error_message());
    throw;
  }
  pass.finish();
}

}  // namespace

GoingFirst::GoingFirst(Leader leader) {
  const ProcessState state;
  if (const std::optional<Leader> outer = current_leader) {
    // The outer block already gives the order, if the same ranks lead both.
    if (outer == leader || state.num_nodes() == 1) return;
    throw Error("main_process_first and local_main_process_first cannot be nested in each other");
  }
  const bool is_local = leader == Leader::local_main;
  const char* call = is_local ? "local_main_process_first" : "main_process_first";
  if (is_local ? state.is_local_main_process() : state.is_main_process()) {
    work_.emplace(call);
  } else {
    await_slow_work(call);
  }
  current_leader = leader;
  is_outermost_ = true;
}

void GoingFirst::finish() {
  leave();
  if (work_) work_->finish();
  work_.reset();
}

void GoingFirst::fail(std::string_view error) {
  leave();
  if (work_) work_->fail(error);
  work_.reset();
}

void GoingFirst::leave() {
  if (std::exchange(is_outermost_, false)) current_leader = std::nullopt;
}

void ProcessState::main_process_first(const std::function<void()>& body) const {
  go_first(GoingFirst::Leader::main, body);
}

void ProcessState::local_main_process_first(const std::function<void()>& body) const {
  go_first(GoingFirst::Leader::local_main, body);
}

}  // namespace rankwise
