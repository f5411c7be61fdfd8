#include <unistd.h>

#include "base/strformat.h"
#include "cli/cluster/status_view.h"

namespace rankwise::cli {
namespace {

using namespace std::chrono_literals;

job::Timestamp wall_time() {
  return std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
}

/// Draws each frame over the one before. It changes no mode that Ctrl-C could leave behind.
class Repainter {
 public:
  void show(const std::string& frame, const Screen& screen, bool is_last) {
    std::vector<std::string> lines = split(frame, '\n');
    // The cursor cannot go back to a line that has scrolled away.
    if (const auto room = static_cast<std::size_t>(screen.rows - 1);
        !is_last && room > 0 && lines.size() > room) {
      lines.resize(room);
    }
    const std::string up = height_ == 0 ? "" : strformat("\x1B[{}F", height_);
    // Wrapping is off meanwhile, so that a line takes one row.
    print(strformat("{}\x1B[J{}{}\n\x1B[?7h", up, is_last ? "" : "\x1B[?7l", join(lines, "\n")));
    height_ = lines.size();
  }

 private:
  std::size_t height_ = 0;
};

void watch_on_terminal(JobWatch& watch, StatusView& view) {
  Repainter repainter;
  for (bool is_over = false; !is_over;) {
    const Snapshot now = watch.next(Clock::now() + 1s);
    const Screen screen = Screen::of(STDOUT_FILENO);
    is_over = now.is_over();
    repainter.show(view.draw(now, screen, wall_time()), screen, is_over);
    if (!is_over) sleep_until(Clock::now() + 100ms);
  }
}

void watch_as_text(JobWatch& watch, StatusView& view, const std::string& output) {
  std::string last;
  for (bool is_over = false; !is_over;) {
    const Snapshot now = watch.next();
    is_over = now.is_over();
    const std::string frame =
        output.empty() ? view.draw(now, {}, wall_time()) : now.job.resource_version;
    if (frame == last) continue;
    if (!last.empty() && output != "json" && output != "name") print("---\n");
    output.empty() ? print(frame) : print_objects({now.object}, output);
    last = frame;
  }
}

}  // namespace

int status(const CommonOptions& common, const StatusOptions& options) {
  const Connection connection(common);
  const Json object = connection.get_job(options.job);
  const Screen screen = Screen::of(STDOUT_FILENO);
  const bool as_object = !common.output.empty();
  StatusView view(options);
  if (options.watch) {
    JobWatch watch(connection, object,
                   as_object ? JobWatch::Pods::ignored : JobWatch::Pods::followed);
    screen.is_terminal && !as_object ? watch_on_terminal(watch, view)
                                     : watch_as_text(watch, view, common.output);
  } else if (as_object) {
    print_objects({object}, common.output);
  } else {
    print(view.draw(snapshot_of(connection, object), screen, wall_time()));
  }
  return kExitSuccess;
}

}  // namespace rankwise::cli
