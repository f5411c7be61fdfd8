// Node N writes a request to PATH.N, node 0 replaces it with the address, and node N removes that.
// A node first overwrites its file, so what a killed launch left behind can never mislead it.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>
#include <set>

#include "base/errors.h"
#include "base/strformat.h"
#include "net/socket.h"
#include "parallel/options.h"

namespace rankwise::parallel {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kRequest = "rankwise-meeting 1 waiting\n";
constexpr std::string_view kAnswer = "rankwise-meeting 1 master ";
// Shared file systems do not report another machine's changes.
constexpr auto kPollInterval = 50ms;

std::optional<std::string> read_note(const std::string& path) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  std::array<char, 1024> text{};
  const ssize_t size = file ? ::read(file.get(), text.data(), text.size()) : -1;
  if (size >= 0) return std::string(text.data(), size);
  if (errno == ENOENT) return std::nullopt;
  if (errno == ESTALE) return "";  // replaced just now
  throw_errno("cannot read " + path);
}

void write_note(const std::string& path, std::string_view text, int writer) {
  const std::string draft = strformat("{}.from-{}", path, writer);
  Fd file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0644));
  if (!file || ::write(file.get(), text.data(), text.size()) != std::ssize(text) ||
      ::close(file.release()) != 0 || std::rename(draft.c_str(), path.c_str()) != 0) {
    throw_errno("cannot write " + path);
  }
}

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  if (::gethostname(name.data(), HOST_NAME_MAX) != 0) throw_errno("cannot read the host's name");
  return name.data();
}

void answer_nodes(const Plan& plan, Deadline deadline) {
  const agent::LaunchOptions& launch = plan.launch;
  const std::string answer =
      strformat("{}{} {}\n", kAnswer, launch.master_addr, *launch.master_port);
  std::set<int> missing;
  std::set<int> answered;
  for (int node = 1; node < launch.nnodes; ++node) missing.insert(node);
  while (true) {
    for (const int node : std::set(missing)) {
      const std::string path = strformat("{}.{}", plan.meeting_file, node);
      const std::optional<std::string> note = read_note(path);
      if (!note && answered.contains(node)) missing.erase(node);
      if (note != kRequest) continue;
      write_note(path, answer, 0);
      answered.insert(node);
    }
    if (missing.empty()) return;
    if (Clock::now() >= deadline) {
      throw TimeoutError(strformat("node {} did not come to {} in time; {} of {} nodes are missing",
                                   *missing.begin(), plan.meeting_file, missing.size(),
                                   launch.nnodes));
    }
    sleep_until(Clock::now() + kPollInterval);
  }
}

void ask_node_zero(Plan& plan, Deadline deadline) {
  const std::string path = strformat("{}.{}", plan.meeting_file, plan.launch.node_rank);
  write_note(path, kRequest, plan.launch.node_rank);
  std::string note;
  while (!(note = read_note(path).value_or("")).starts_with(kAnswer)) {
    if (Clock::now() >= deadline) {
      throw TimeoutError(strformat("node 0 did not answer in {} in time", path));
    }
    sleep_until(Clock::now() + kPollInterval);
  }
  if (::unlink(path.c_str()) != 0) throw_errno("cannot remove " + path);
  const std::string endpoint = note.substr(kAnswer.size(), note.find('\n') - kAnswer.size());
  const std::size_t space = endpoint.rfind(' ');
  plan.launch.master_addr = endpoint.substr(0, space);
  plan.launch.master_port =
      static_cast<int>(parse_integer("the port in " + path, endpoint.substr(space + 1), 1, 65535));
}

}  // namespace

void meet_through_file(Plan& plan) {
  agent::LaunchOptions& launch = plan.launch;
  const Deadline start = Clock::now();
  const Deadline deadline = deadline_after(
      std::min(*launch.join_timeout, launch.timeout.value_or(agent::Seconds::max())));
  if (launch.node_rank == 0) {
    if (launch.master_addr.empty()) launch.master_addr = host_name();
    if (!launch.master_port) launch.master_port = bound_port(listen_tcp(0));
    answer_nodes(plan, deadline);
  } else {
    ask_node_zero(plan, deadline);
  }
  if (launch.timeout) {
    launch.timeout = std::max<agent::Seconds>(*launch.timeout - (Clock::now() - start), 1ms);
  }
}

}  // namespace rankwise::parallel
