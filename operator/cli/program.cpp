#include "cli/program.h"

#include <sys/wait.h>

#include "base/descriptors.h"
#include "base/errors.h"
#include "base/process.h"
#include "base/strformat.h"
#include "base/text.h"
#include "kube/files.h"

namespace rankwise::cli {

std::string ProgramResult::complaint() const {
  const std::string line = last_line(err, 500);
  return line.empty() ? strformat("exit code {}", exit_code) : line;
}

ProgramResult run_program(const std::vector<std::string>& arguments, std::string_view input,
                          const Environment& environment) {
  constexpr std::size_t kMaxOutputBytes = std::size_t{256} << 20;
  const Fd in = memory_file("input", input), out = memory_file("out", ""),
           err = memory_file("err", "");
  pid_t pid = 0;
  try {
    pid = spawn({.arguments = arguments,
                 .environment = environment,
                 .descriptors = {{0, in.get()}, {1, out.get()}, {2, err.get()}}});
  } catch (const SystemError& error) {
    throw SystemError(strformat("this needs {} on PATH", arguments.front()), error.code());
  }
  int status = 0;
  while (::waitpid(pid, &status, 0) < 0 && errno == EINTR) continue;
  const auto content = [&](const Fd& file) {
    ::lseek(file.get(), 0, SEEK_SET);
    return kube::read_all(file.get(), "the output of " + arguments.front(), kMaxOutputBytes);
  };
  return {exit_code_of(status), content(out), content(err)};
}

}  // namespace rankwise::cli
