#include "agent/output/transcript.h"

#include "agent/frameworks/torch.h"
#include "agent/output/search.h"
#include "base/text.h"
#include "protocol/report.h"

namespace rankwise::agent {
namespace {

constexpr std::size_t kKeptBytes = 32768;
constexpr std::size_t kErrorBytes = 8192;
constexpr auto kErrorLifetime = std::chrono::seconds(30);
/// Tracebacks this close together are one chained error.
constexpr auto kChainedWithin = std::chrono::seconds(1);

constexpr std::string_view kTerminate = "terminate called";

}  // namespace

void Transcript::append(std::string_view text, Time now) {
  if (!first_output_) first_output_ = now;
  last_output_ = now;
  const std::uint64_t searched = size_ - std::min<std::uint64_t>(size_, kTraceback.size() - 1);
  recent_ += text;
  size_ += text.size();
  const std::string_view fresh = since(searched);
  const std::size_t found = std::min(find(fresh, kTraceback), find(fresh, kTerminate));
  if (found != fresh.npos && !(error_at_ && now - *error_at_ < kChainedWithin)) {
    error_at_ = now;
    error_offset_ = size_ - fresh.size() + found;
  }
  if (recent_.size() > 2 * kKeptBytes) recent_.erase(0, recent_.size() - kKeptBytes);
}

std::string_view Transcript::since(std::uint64_t size) const {
  return recent().substr(recent_.size() - std::min<std::uint64_t>(recent_.size(), size_ - size));
}

std::string Transcript::log_tail() const {
  std::string text;
  for (const std::string_view line : lines_of(since(size_ - std::min(size_, kErrorBytes)))) {
    // This list follows a stack, and would crowd it out.
    if (!line.starts_with("Extension modules: ")) text.append(line) += '\n';
  }
  text = harmless_tail(text, protocol::kMaxLogTailBytes + 1);
  text.erase(text.find_last_not_of('\n') + 1);
  const std::size_t first_break = text.find('\n');
  const bool is_cut = size_ > protocol::kMaxLogTailBytes && first_break != text.npos;
  return is_cut ? text.substr(first_break + 1) : text;
}

std::optional<Time> Transcript::error_began(Time now) const {
  const bool is_fresh =
      error_at_ && now - *error_at_ < kErrorLifetime && size_ - error_offset_ < kKeptBytes;
  return is_fresh ? error_at_ : std::nullopt;
}

bool Transcript::blames_peer(Time now) const {
  if (error_began(now)) return is_peer_error(since(error_offset_));
  return last_output_ && now - *last_output_ < kErrorLifetime &&
         is_peer_error(since(size_ - std::min(size_, kErrorBytes)));
}

}  // namespace rankwise::agent
