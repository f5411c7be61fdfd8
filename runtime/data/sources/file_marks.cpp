#include "data/sources/file_marks.h"

#include <utility>

#include "data/order/mix.h"

namespace rankwise::sources {
namespace {

thread_local FileRecorder* innermost = nullptr;

}  // namespace

FileRecorder::FileRecorder() : outer_(std::exchange(innermost, this)) {}

FileRecorder::~FileRecorder() { innermost = outer_; }

void FileRecorder::record(const FileMarks& file) {
  if (innermost == nullptr) return;
  FileMarks& all = innermost->marks_;
  all = {data::combine(all.contents, file.contents), data::combine(all.inodes, file.inodes)};
}

}  // namespace rankwise::sources
