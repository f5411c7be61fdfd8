#include "state/core.h"

#include <pthread.h>

#include <cstdlib>
#include <mutex>

#include "base/log.h"
#include "state/rendezvous.h"

namespace rankwise {
namespace {

std::mutex creation;
std::atomic<Core*> current = nullptr;
/// The state of the process that this one was forked from.
Core* inherited = nullptr;
std::atomic<bool> is_helper = false;

void before_fork() {
  creation.lock();
  if (Core* core = current) core->link.before_fork();
}

void after_fork_in_parent() {
  if (Core* core = current) core->link.release_after_fork();
  creation.unlock();
}

void after_fork_in_child() {
  if (Core* core = current.exchange(nullptr)) {
    core->link.after_fork_in_child();
    inherited = core;
  }
  creation.unlock();
}

void before_exit() {
  if (Core* core = current) core->link.before_exit();
}

void install_hooks() {
  static const bool installed =
      ::pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child) == 0 &&
      std::atexit(before_exit) == 0;
  if (!installed) throw Error("out of memory while setting up the process state");
}

// A child with other variables is a rank in its own right. One with the same is a copy of this one.
void inherit(Core& core, const Core& parent) {
  if (core.settings.identity != parent.settings.identity ||
      core.settings.attempt != parent.settings.attempt) {
    return;
  }
  core.backend = parent.backend.load();
  core.timeout = parent.timeout.load();
  if (parent.link.is_forbidden()) core.link.forbid();
}

}  // namespace

Core::Core(Settings from)
    : settings(std::move(from)),
      backend(settings.backend),
      timeout(settings.timeout),
      link(settings.endpoint, settings.credentials) {}

Core& Core::get() {
  if (Core* core = current) return *core;
  install_hooks();
  const std::lock_guard lock(creation);
  if (Core* core = current) return *core;
  auto* core = new Core(read_settings(current_environment()));
  if (inherited != nullptr) inherit(*core, *inherited);
  if (is_helper) core->link.forbid();
  const Identity& identity = core->settings.identity;
  if (identity.world_size > 1) set_log_label(strformat("rank {}", identity.rank));
  current = core;
  return *core;
}

void mark_as_helper_process() {
  const std::lock_guard lock(creation);
  is_helper = true;
  if (Core* core = current) core->link.forbid();
}

}  // namespace rankwise
