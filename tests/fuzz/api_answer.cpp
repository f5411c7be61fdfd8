// What an API server may answer to a get, a list, a watch or a request for a log.
#include <cstdint>

#include "cli/cluster/log_lines.h"
#include "cli/cluster/status_view.h"

namespace {

using namespace rankwise;

/// Gives one answer, in small pieces. Its first byte chooses between success and refusal.
class Canned final : public kube::Transport {
 public:
  explicit Canned(std::string_view answer) : answer_(answer) {}

  kube::ResponseHead send(const kube::Request&, const kube::BodySink& sink,
                          const std::stop_token&) override {
    if (std::exchange(answered_, true)) throw kube::TransportError("there is no second page");
    const kube::ResponseHead head{answer_.starts_with('!') ? 500 : 200};
    for (std::size_t at = 1; at < answer_.size(); at += 7) sink(head, answer_.substr(at, 7));
    return head;
  }

 private:
  std::string_view answer_;
  bool answered_ = false;
};

void show(const Json& object) {
  const cli::Snapshot now{object, job::parse_job(object), false, {cli::view_of_pod(object)}};
  cli::StatusView({}).draw(now, {}, {});
}

void read_log(const kube::Client& client) {
  cli::LogCursor cursor;
  cli::read_log(client, "ns", {}, false, cursor, [&](const cli::LogLine& line) {
    cli::LogFormat({}, {.timestamps = true}, {}).format({}, line);
    cursor.begin_request();
  });
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view answer(reinterpret_cast<const char*>(data), size);
  const kube::Client client(
      {}, {.transport = [&](const kube::Endpoint&) { return std::make_unique<Canned>(answer); }});
  try {
    switch (answer.empty() ? ' ' : answer.front()) {
      case 'L': client.list({kube::kPods}, {}, show); break;
      case 'W':
        client.watch({kube::kPods}, {}, [](std::string_view, const Json& object) { show(object); });
        break;
      case 'T': read_log(client); break;
      default: show(client.get({kube::kPods}));
    }
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
