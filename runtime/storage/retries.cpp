#include "storage/retries.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/environment.h"
#include "base/log.h"
#include "base/wait.h"

namespace rankwise::storage {
namespace {

constexpr const char* kMaxAttempts = "AWS_MAX_ATTEMPTS";
constexpr double kFirstPauseSeconds = 0.25;
constexpr double kLongestPauseSeconds = 8;

bool may_pass(const S3Error& error) {
  // CompleteMultipartUpload reports an internal error under status 200.
  return error.status < 300 || error.status == 408 || error.status == 429 ||
         (error.status >= 500 && error.status != 501) || error.code == "RequestTimeout" ||
         error.code == "ConditionalRequestConflict";
}

}  // namespace

Retries::Retries()
    : max_tries_(static_cast<int>(
          parse_integer(kMaxAttempts, get_variable(kMaxAttempts).value_or("7"), 1, 1000))) {}

void Retries::pause_or_throw(const S3Error& error, int tries, std::string_view action,
                             const std::string& url) const {
  const std::string message =
      strformat("cannot {} {}{}: {}{}{}", action, url,
                tries > 1 ? strformat(" in {} tries", tries) : std::string(), error.code,
                error.code.empty() ? "" : ": ", error.what());
  if (!may_pass(error) || tries >= max_tries_) throw S3Error(error.status, error.code, message);
  log_debug("{}; trying again", message);
  // Uneven, so that the ranks of a job do not all come back at once.
  std::random_device random;
  const double pause = std::min(std::ldexp(kFirstPauseSeconds, tries - 1), kLongestPauseSeconds) *
                       std::uniform_real_distribution(0.5, 1.0)(random);
  sleep_until(deadline_after(std::chrono::duration<double>(pause)));
}

}  // namespace rankwise::storage
