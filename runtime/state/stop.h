#pragma once

namespace rankwise {

/// This rank has had SIGTERM since `should_stop` took that signal over.
bool stop_is_requested();

/// Gives SIGTERM back, until the next `should_stop`. A stop that has come is not forgotten.
void release_sigterm();

}  // namespace rankwise
