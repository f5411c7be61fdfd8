#include "agent/process/gpu_check.h"

#include <sys/wait.h>

#include "base/descriptors.h"
#include "base/errors.h"
#include "base/gpus.h"
#include "base/log.h"
#include "base/process.h"
#include "base/strformat.h"
#include "base/system.h"
#include "protocol/variables.h"

namespace rankwise::agent {
namespace {

/// Writes what is wrong to descriptor 3.
constexpr const char* kProbe = R"python(
import ctypes, os, signal
signal.alarm(120)
try:
    driver = ctypes.CDLL("libcuda.so.1")
except OSError as error:
    os.write(3, str(error).encode())
else:
    status, text = driver.cuInit(0), ctypes.c_char_p()
    if status:
        driver.cuGetErrorString(status, ctypes.byref(text))
        os.write(3, b"cuInit failed with %d: %s" % (status, text.value or b"unknown error"))
)python";

}  // namespace

void check_gpus(const std::string& python, const Environment& environment) {
  if (hides_gpus(environment)) return;
  // The operator marks a pod that asks for none, and a privileged one has the files all the same.
  const bool asks_for_none = environment.contains(protocol::kNoGpus);
  if (asks_for_none || (!was_allotted_gpus(environment) && count_gpu_files() == 0)) return;
  const Fd answer = memory_file("rankwise-gpu-check", "");
  int status = 0;
  try {
    ::waitpid(spawn({.arguments = {python, "-I", "-c", kProbe},
                     .environment = environment,
                     .descriptors = {{3, answer.get()}}}),
              &status, 0);
  } catch (const SystemError& error) {
    return log_info("the GPUs are not checked: {}", error.what());
  }
  const std::string problem = WIFSIGNALED(status)
                                  ? "starting CUDA " + describe_exit(status)
                                  : read_small_file(strformat("/proc/self/fd/{}", answer.get()));
  if (!problem.empty()) throw GpuFault("this pod's GPUs do not work: " + problem);
}

}  // namespace rankwise::agent
