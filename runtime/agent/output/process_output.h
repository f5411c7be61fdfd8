#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "agent/launch.h"
#include "agent/output/console.h"
#include "agent/output/transcript.h"
#include "base/descriptors.h"

namespace rankwise::agent {

struct OutputPlan {
  /// Starts each line on the console.
  std::string prefix;
  StreamRoute out, err;
  /// For stdout.log and stderr.log. It is made if a route needs it.
  std::string folder;
};

/// Carries one process's output to the console in whole lines, and keeps the end of it.
class ProcessOutput {
 public:
  ProcessOutput(Reactor& reactor, Console& console, const OutputPlan& plan);

  /// The ends that the process gets as descriptors 1 and 2.
  std::pair<Fd, Fd> take_writers();
  /// Reads all that has been written so far, even if the console is full.
  void drain();
  /// Returns when to call it next.
  Deadline advance(Time now);

  const Transcript& transcript() const { return transcript_; }

 private:
  struct Stream {
    Pipe pipe;
    std::optional<Watch> watch;
    std::shared_ptr<Sink> console, file;
    std::string partial_line;
    Deadline show_partial_at = kNoDeadline;
  };

  std::size_t read_once(Stream& stream);
  void show(Stream& stream, std::size_t bytes);
  std::string with_prefixes(std::string_view text, bool starts_a_line) const;

  Console& console_;
  std::string prefix_;
  std::array<Stream, 2> streams_;
  Transcript transcript_;
};

}  // namespace rankwise::agent
