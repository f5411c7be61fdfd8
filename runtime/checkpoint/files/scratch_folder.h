#pragma once

#include <string>

#include "base/fd.h"
#include "storage/storage.h"

namespace rankwise::checkpoint {

/// A folder under TMPDIR, shared by the processes of a machine that give the same name. It goes
/// when the last of them lets go. If that one is killed, the next to make or leave one removes it.
class ScratchFolder {
 public:
  explicit ScratchFolder(const std::string& name);
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const storage::Path& path() const { return path_; }

  /// Keeps other processes out of their own turns for as long as it lives.
  class Turn {
   public:
    explicit Turn(const ScratchFolder& folder);
    ~Turn();

   private:
    Fd lock_;
  };

 private:
  storage::Path base_, path_;
  Fd in_use_;
};

}  // namespace rankwise::checkpoint
