#include "agent/output/process_output.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <filesystem>

#include "base/errors.h"

namespace rankwise::agent {
namespace {

constexpr std::size_t kReadBytes = 65536;
/// An unfinished line waits this long for its end. Prompts and progress bars have none.
constexpr Seconds kPartialLineDelay{0.25};

std::shared_ptr<Sink> open_log(const std::string& folder, const char* name) {
  std::error_code ignored;  // open gives the reason
  std::filesystem::create_directories(folder, ignored);
  const std::string path = folder + "/" + name;
  Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (!file) throw_errno("cannot open " + path);
  return std::make_shared<Sink>(Sink{path, std::move(file)});
}

}  // namespace

ProcessOutput::ProcessOutput(Reactor& reactor, Console& console, const OutputPlan& plan)
    : console_(console), prefix_(plan.prefix) {
  auto& [out, err] = streams_;
  if (plan.out.to_console) out.console = console.out();
  if (plan.err.to_console) err.console = console.err();
  if (plan.out.to_file) out.file = open_log(plan.folder, "stdout.log");
  if (plan.err.to_file) err.file = open_log(plan.folder, "stderr.log");
  for (Stream& stream : streams_) {
    stream.pipe = make_pipe();
    stream.watch.emplace(reactor, stream.pipe.reader.get(), [this, &stream] {
      // The pipe then fills, and the process waits as it would for any slow reader.
      if (console_.is_full()) return stream.watch->set_events(0);
      read_once(stream);
    });
  }
}

std::pair<Fd, Fd> ProcessOutput::take_writers() {
  return {std::move(streams_[0].pipe.writer), std::move(streams_[1].pipe.writer)};
}

void ProcessOutput::drain() {
  for (Stream& stream : streams_) {
    // Only what is there now: a descendant may go on writing.
    int waiting = 0;
    ::ioctl(stream.pipe.reader.get(), FIONREAD, &waiting);
    while (waiting > 0) {
      const std::size_t count = read_once(stream);
      waiting = count == 0 ? 0 : waiting - static_cast<int>(count);
    }
    show(stream, stream.partial_line.size());
  }
}

Deadline ProcessOutput::advance(Time now) {
  if (console_.is_full()) return kNoDeadline;
  for (Stream& stream : streams_) {
    if (stream.watch) stream.watch->set_events(EPOLLIN);
    if (now >= stream.show_partial_at) read_once(stream);
    if (now >= stream.show_partial_at) show(stream, stream.partial_line.size());
  }
  return std::min(streams_[0].show_partial_at, streams_[1].show_partial_at);
}

std::size_t ProcessOutput::read_once(Stream& stream) {
  std::array<char, kReadBytes> buffer;
  const ssize_t count = ::read(stream.pipe.reader.get(), buffer.data(), buffer.size());
  if (count == 0) stream.watch.reset();
  if (count <= 0) return 0;
  const std::string_view text(buffer.data(), count);
  const Time now = Clock::now();
  transcript_.append(text, now);
  if (stream.file) console_.write(stream.file, std::string(text));
  if (!stream.console) return count;
  stream.partial_line += text;
  const std::size_t whole_lines = stream.partial_line.rfind('\n') + 1;
  const bool is_overlong = stream.partial_line.size() - whole_lines >= kReadBytes;
  show(stream, is_overlong ? stream.partial_line.size() : whole_lines);
  if (!stream.partial_line.empty()) {
    stream.show_partial_at = std::min(stream.show_partial_at, after(now, kPartialLineDelay));
  }
  return count;
}

void ProcessOutput::show(Stream& stream, std::size_t bytes) {
  if (bytes == 0) return;
  std::string text = stream.partial_line.substr(0, bytes);
  stream.partial_line.erase(0, bytes);
  stream.show_partial_at = kNoDeadline;
  const void* previous =
      std::exchange(stream.console->open_line_of, text.ends_with('\n') ? nullptr : &stream);
  // Without prefixes, not a byte is added: the output may be data.
  if (!prefix_.empty()) {
    text = with_prefixes(text, previous != &stream);
    if (previous != nullptr && previous != &stream) text.insert(0, "\n");
  }
  console_.write(stream.console, std::move(text));
}

std::string ProcessOutput::with_prefixes(std::string_view text, bool starts_a_line) const {
  std::string result;
  while (!text.empty()) {
    const std::size_t size = std::min(text.find('\n'), text.size() - 1) + 1;
    if (std::exchange(starts_a_line, true)) result += prefix_;
    result += text.substr(0, size);
    text.remove_prefix(size);
  }
  return result;
}

}  // namespace rankwise::agent
