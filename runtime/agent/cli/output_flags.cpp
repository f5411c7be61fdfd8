#include "agent/cli/output_flags.h"

#include <cstdlib>

#include "base/errors.h"
#include "base/log.h"

namespace rankwise::agent {
namespace {

constexpr int kStdout = 1;
constexpr int kStderr = 2;

std::string temporary_log_dir() {
  const std::string parent = get_variable("TMPDIR").value_or("");
  std::string path = (parent.empty() ? "/tmp" : parent) + "/rankwise-XXXXXX";
  if (::mkdtemp(path.data()) == nullptr)
    throw_errno("cannot make a folder for logs; give --log-dir");
  log_info("the ranks' output is written under {}", path);
  return path;
}

}  // namespace

std::vector<Flag> OutputFlags::flags() {
  using Text = const std::string&;
  return {
      {"prefix-output", "", "Start each line with \"[rank N] \"",
       [this](Text, Text) { prefix_ = true; }},
      {"redirects", "STREAMS", "To files: 1 stdout, 2 stderr, 3 both; or by local rank, 0:1,1:3",
       [this](Text source, Text value) { redirects_ = Streams::parse(source, value); }, 'r'},
      {"tee", "STREAMS", "To files and, with prefixes, to the console",
       [this](Text source, Text value) { tee_ = Streams::parse(source, value); }, 't'},
      {"log-dir", "DIR", "Where those files go (a new temporary folder)",
       [this](Text, Text value) { log_dir_ = value; }},
      {"local-ranks-filter", "A,B", "Show only these local ranks on the console",
       [this](Text source, Text value) {
         if (!value.empty()) shown_.emplace();
         for (Text rank : split_at_commas(value)) shown_->insert(parse_count(source, rank));
       }},
  };
}

OutputOptions OutputFlags::options(int nproc_per_node) const {
  OutputOptions options{.prefix = prefix_, .log_dir = log_dir_};
  bool needs_files = false;
  for (int rank = 0; rank < nproc_per_node; ++rank) {
    options.stdout_routes.push_back(route(rank, kStdout));
    options.stderr_routes.push_back(route(rank, kStderr));
    options.prefix = options.prefix || tee_.has(rank, kStdout | kStderr);
    needs_files = needs_files || route(rank, kStdout | kStderr).to_file;
  }
  if (needs_files && log_dir_.empty()) options.log_dir = temporary_log_dir();
  return options;
}

StreamRoute OutputFlags::route(int local_rank, int bit) const {
  const bool is_teed = tee_.has(local_rank, bit);
  const bool is_redirected = redirects_.has(local_rank, bit);
  return {.to_console = (is_teed || !is_redirected) && (!shown_ || shown_->contains(local_rank)),
          .to_file = is_teed || is_redirected};
}

OutputFlags::Streams OutputFlags::Streams::parse(const std::string& source,
                                                 const std::string& value) {
  const auto bits = [&](const std::string& text) {
    return static_cast<int>(parse_integer(source, text, 0, kStdout | kStderr));
  };
  if (value.find(':') == std::string::npos) return {.all = bits(value)};
  Streams streams;
  for (const std::string& item : split_at_commas(value)) {
    const std::size_t colon = std::min(item.find(':'), item.size());
    streams.by_local_rank[parse_count(source, item.substr(0, colon))] =
        bits(item.substr(std::min(colon + 1, item.size())));
  }
  return streams;
}

bool OutputFlags::Streams::has(int local_rank, int bit) const {
  const auto found = by_local_rank.find(local_rank);
  return ((found != by_local_rank.end() ? found->second : all) & bit) != 0;
}

}  // namespace rankwise::agent
