#include "controller/json_log.h"

#include <array>
#include <cstdio>

#include "base/log.h"
#include "base/timestamp.h"

namespace rankwise::controller {
namespace {

constexpr std::array<const char*, 5> kLevels{"debug", "info", "warning", "error", "off"};

bool is_json = false;
/// The job of the line that this thread is writing.
thread_local std::string current_job;

void write_json(LogLevel level, std::string_view message) {
  Config line{{"time", format_micro_time(std::chrono::system_clock::now())},
              {"level", kLevels.at(static_cast<std::size_t>(level))},
              {"message", message}};
  if (!current_job.empty()) line.set("job", current_job);
  std::fputs((line.dump() + "\n").c_str(), stderr);
}

}  // namespace

void use_json_logs() {
  is_json = true;
  set_log_writer(write_json);
}

void log_job(LogLevel level, const job::Job& job, std::string_view message) {
  if (!is_json) return log(level, strformat("{}/{}: {}", job.ns, job.name, message));
  current_job = strformat("{}/{}", job.ns, job.name);
  log(level, message);
  current_job.clear();
}

}  // namespace rankwise::controller
