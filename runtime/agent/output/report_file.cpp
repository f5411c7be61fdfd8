#include "agent/output/report_file.h"

#include <fcntl.h>

#include "base/descriptors.h"
#include "base/errors.h"

namespace rankwise::agent {

std::optional<std::string> write_report_file(const LaunchOptions& options,
                                             const protocol::Report& report) {
  const std::string& path = options.report_file;
  if (path.empty()) return std::nullopt;
  const std::string text = protocol::encode_report(report, options.report_bytes);
  // The kubelet mounts the file itself, so it cannot be replaced by a rename.
  const Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644));
  if (file && write_all(file.get(), text)) return std::nullopt;
  const int error = errno;
  return SystemError("cannot write the report to " + path, error).what();
}

}  // namespace rankwise::agent
