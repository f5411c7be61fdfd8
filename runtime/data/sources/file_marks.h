#pragma once

#include <cstdint>

namespace rankwise::sources {

/// Hashes that tell whether two openings of a dataset found the same files, in the same order. Both
/// are 0 if it opened none.
struct FileMarks {
  /// Of each file's size and a few of its pages. A copy on another machine has the same.
  std::uint64_t contents = 0;
  /// Of their inodes, which a rename over one changes.
  std::uint64_t inodes = 0;

  bool operator==(const FileMarks&) const = default;
};

/// While this lives, it gathers the marks of every file that a source opens on this thread. So it
/// also sees the sources inside a blend, or inside a dataset of the user's own.
class FileRecorder {
 public:
  FileRecorder();
  FileRecorder(const FileRecorder&) = delete;
  FileRecorder& operator=(const FileRecorder&) = delete;
  ~FileRecorder();

  const FileMarks& marks() const { return marks_; }
  static void record(const FileMarks& file);

 private:
  FileRecorder* outer_;
  FileMarks marks_;
};

}  // namespace rankwise::sources
