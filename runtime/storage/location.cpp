#include "storage/location.h"

#include <algorithm>
#include <cctype>

#include "base/environment.h"
#include "base/strformat.h"

namespace rankwise::storage {
namespace {

constexpr std::string_view kSpace = " \t\r\n";

[[noreturn]] void refuse(const std::string& text, std::string_view why) {
  throw ConfigError(strformat("cannot use \"{:.200}\" for checkpoints: {}", text, why));
}

/// In lower case; empty unless the text begins with "scheme:/" or "s3:". One slash is enough,
/// because a URL that passed through a path type has lost the other.
std::string scheme_of(std::string_view text) {
  const auto is_in_scheme = [](unsigned char c) { return std::isalnum(c) != 0 || c == '+'; };
  std::string scheme(text.begin(), std::ranges::find_if_not(text, is_in_scheme));
  std::ranges::transform(scheme, scheme.begin(), [](unsigned char c) { return std::tolower(c); });
  return text.substr(scheme.size()).starts_with(scheme == "s3" ? ":" : ":/") ? scheme : "";
}

/// Going elsewhere would start a job afresh whose checkpoints are in a folder of this very name.
void refuse_if_also_a_folder(const std::string& text, std::string_view meaning) {
  std::error_code ignored;
  if (!std::filesystem::exists(text, ignored)) return;
  refuse(text, strformat("it means {}, but {} exists too; move that folder, or write ./ in front",
                         meaning, std::filesystem::absolute(text).native()));
}

S3Url parse_s3(const std::string& text) {
  const Path rest = text.substr(text.find(':') + 1);
  if (!rest.is_absolute()) refuse(text, "write it as s3://bucket/folder");
  if (text.find_first_of("?#") != std::string::npos) {
    refuse(text, "an s3:// URL takes no options; set AWS_ENDPOINT_URL or AWS_REGION instead");
  }
  S3Url url;
  for (const Path& part : rest.relative_path()) {
    if (part == "." || part == "..") refuse(text, "a bucket has no folders named . or ..");
    std::string& target = url.bucket.empty() ? url.bucket : url.prefix;
    target = join(target, part.native());
  }
  const auto is_in_name = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '.' || c == '_';
  };
  if (url.bucket.empty() || !std::ranges::all_of(url.bucket, is_in_name)) {
    refuse(text, "s3:// is followed by a bucket's name; the server is set by AWS_ENDPOINT_URL");
  }
  refuse_if_also_a_folder(text, "a bucket");
  return url;
}

Path in_home(const std::string& text) {
  const std::string home = get_variable("HOME").value_or("");
  if (text != "~" && !text.starts_with("~/"))
    refuse(text, "only ~/ is expanded; give a whole path");
  if (home.empty()) refuse(text, "HOME is not set");
  refuse_if_also_a_folder(text, "a place in the home folder");
  return home + text.substr(1);
}

Path parse_path(const std::string& text) {
  Path path = std::filesystem::absolute(text.starts_with('~') ? in_home(text) : Path(text));
  const auto is_scheme = [](const Path& part) { return part == "s3:" || part == "gs:"; };
  std::error_code ignored;
  if (text.find("://") != std::string::npos ||
      (std::ranges::any_of(path, is_scheme) && !std::filesystem::exists(path, ignored))) {
    refuse(text, "it has a URL inside a path; give the URL alone");
  }
  while (!path.has_filename() && path.has_relative_path()) path = path.parent_path();
  return path;
}

}  // namespace

Location parse_location(const std::string& text) {
  const std::size_t first = text.find_first_not_of(kSpace);
  if (first == std::string::npos) throw ConfigError("the checkpoint directory must not be empty");
  if (text.find('\0') != std::string::npos) throw ConfigError("a path cannot hold a zero byte");
  const std::string trimmed = text.substr(first, text.find_last_not_of(kSpace) + 1 - first);
  const std::string scheme = scheme_of(trimmed);
  if (scheme.empty()) return parse_path(text);
  if (scheme == "s3") return parse_s3(trimmed);
  refuse(text, strformat("{}:// is not served; give a folder or an s3:// URL", scheme));
}

}  // namespace rankwise::storage
