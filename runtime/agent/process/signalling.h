#pragma once

#include <sys/types.h>

#include <vector>

/// Which of a rank's processes a signal should reach.
namespace rankwise::agent {

/// Such as Python's resource tracker, which removes the shared memory of processes that were
/// killed, and then exits.
bool tidies_up(pid_t pid);

/// A process group. Its workers are left to a parent that handles the signal: torch's DataLoader
/// raises when a worker dies, which would cost the parent its save.
class ProcessGroup {
 public:
  /// `candidates` include its members, with parents before their children.
  void signal(pid_t leader, int signal, const std::vector<pid_t>& candidates);
  /// Passes the signal on to the workers whose parent has since ended.
  void signal_orphans();

 private:
  struct Owed {
    pid_t worker = 0;
    pid_t parent = 0;
    int signal = 0;
  };
  std::vector<Owed> owed_;
};

}  // namespace rankwise::agent
