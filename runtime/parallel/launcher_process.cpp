#include "parallel/launcher_process.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "base/config_formats.h"
#include "base/errors.h"
#include "base/process.h"
#include "base/strformat.h"
#include "net/socket.h"
#include "state/child_role.h"

namespace rankwise::parallel {
namespace {

using agent::LaunchOptions;
using agent::LaunchResult;

constexpr int kChannelFd = 3;
constexpr std::size_t kMaxMessageBytes = 1 << 20;
constexpr std::size_t kMaxReportBytes = 256 << 10;

std::string encode_request(const LaunchOptions& options) {
  Config request{{"nproc_per_node", options.nproc_per_node},
                 {"nnodes", options.nnodes},
                 {"node_rank", options.node_rank},
                 {"master_addr", options.master_addr},
                 {"max_restarts", options.restart.limit}};
  if (options.master_port) request.set("master_port", *options.master_port);
  if (options.timeout) request.set("timeout", options.timeout->count());
  return to_bytes(request);
}

LaunchOptions decode_request(std::string_view bytes) {
  const Config request = config_from_bytes(bytes);
  LaunchOptions options{.nproc_per_node = request.get<int>("nproc_per_node"),
                        .nnodes = request.get<int>("nnodes"),
                        .node_rank = request.get<int>("node_rank"),
                        .master_addr = request.get<std::string>("master_addr"),
                        .restart = {.limit = request.get<int>("max_restarts")}};
  if (request.contains("master_port")) options.master_port = request.get<int>("master_port");
  if (request.contains("timeout")) options.timeout.emplace(request.get<double>("timeout"));
  return options;
}

Config encode_result(const LaunchResult& result) {
  return {{"exit_code", result.exit_code},
          {"timed_out", result.timed_out},
          {"message", result.message},
          {"report", protocol::encode_report(result.report, kMaxReportBytes)}};
}

LaunchResult decode_result(const Config& reply) {
  if (reply.contains("refusal")) throw ConfigError(reply.get<std::string>("refusal"));
  if (reply.contains("error")) throw Error(reply.get<std::string>("error"));
  return {.exit_code = reply.get<int>("exit_code"),
          .timed_out = reply.get<bool>("timed_out"),
          .message = reply.get<std::string>("message"),
          .report = protocol::decode_report(reply.get<std::string>("report")).value()};
}

Config launch_and_describe(LaunchOptions options) {
  try {
    agent::read_launch_variables(options);
    return encode_result(agent::launch(options));
  } catch (const ConfigError& error) {
    return {{"refusal", error.what()}};
  } catch (const Error& error) {
    return {{"error", error.what()}};
  }
}

}  // namespace

LauncherProcess::LauncherProcess(const Program& program, const LaunchOptions& options) {
  auto [ours, theirs] = local_socket_pair();
  channel_.emplace(std::move(ours), kMaxMessageBytes);
  channel_->send(encode_request(options));
  Environment environment = current_environment();
  for (const auto& [name, value] : options.environment) environment[name] = value;
  environment[kChildRoleVariable] = kLauncherRole;
  pid_ = spawn({.arguments = program.arguments,
                .program = program.file,
                .environment = std::move(environment),
                .descriptors = {{kChannelFd, theirs.get()}}});
}

LauncherProcess::~LauncherProcess() {
  if (pid_ != 0) reap();
}

LaunchResult LauncherProcess::wait() {
  try {
    return decode_result(config_from_bytes(receive_result()));
  } catch (const Error&) {
    throw;
  } catch (...) {
    stop();
    wait_for(channel_->socket().get(), POLLIN, kNoDeadline);
    throw;
  }
}

std::string LauncherProcess::receive_result() {
  std::array<pollfd, 2> events{
      {{.fd = channel_->socket().get(), .events = POLLIN}, {.fd = relay_.fd(), .events = POLLIN}}};
  wait_for_any(events, kNoDeadline);
  if (events[1].revents != 0) stop();
  try {
    return channel_->receive();
  } catch (const PeerError&) {
    throw Error("the process that launches the ranks " + reap());
  }
}

void LauncherProcess::stop() {
  if (!std::exchange(stopping_, true)) ::kill(pid_, SIGTERM);
}

// The launcher kills whatever is left when the socket closes, as it does if this process dies.
std::string LauncherProcess::reap() {
  ::shutdown(channel_->socket().get(), SHUT_RDWR);
  const pid_t pid = std::exchange(pid_, 0);
  int status = 0;
  while (::waitpid(pid, &status, 0) < 0) {
    if (errno != EINTR) return "ended";  // the program reaps its children itself
  }
  return describe_exit(status);
}

int serve_as_launcher(const Program& program) {
  set_interrupt_check(nullptr);
  if (::fcntl(kChannelFd, F_SETFD, FD_CLOEXEC) != 0) throw_errno("cannot reach Parallel's process");
  Channel channel(Fd(kChannelFd), kMaxMessageBytes);
  LaunchOptions options = decode_request(channel.receive());
  options.program = program.file;
  options.command = program.arguments;
  options.environment[kChildRoleVariable] = kRankRole;
  options.parent_fd = kChannelFd;
  const Config reply = launch_and_describe(std::move(options));
  try {
    channel.send(to_bytes(reply));
    return 0;
  } catch (const PeerError&) {
    return 1;  // nobody is left to tell
  }
}

}  // namespace rankwise::parallel
