#pragma once

namespace rankwise {

/// This rank has had SIGTERM since `should_stop` took that signal over.
bool stop_is_requested();

}  // namespace rankwise
