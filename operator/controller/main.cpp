#include <malloc.h>
#include <pthread.h>

#include <csignal>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "base/log.h"
#include "controller/controller.h"
#include "controller/http_server.h"
#include "controller/json_log.h"
#include "controller/metrics_guard.h"
#include "kube/exit.h"
#include "kube/lease.h"
#include "rankwise/version.h"

namespace rankwise::controller {
namespace {

/// Call it before any other thread starts, since they inherit the signal mask.
std::stop_token stop_on_signal() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::stop_source source;
  std::thread([signals, source]() mutable {
    int signal = 0;
    sigwait(&signals, &signal);
    source.request_stop();
  }).detach();
  return source.get_token();
}

/// One replica: it serves HTTP for its whole life, and has a Controller while it leads.
class Operator {
 public:
  explicit Operator(const Options& options)
      : options_(options),
        client_(kube::load_cluster_config(options.cluster),
                {.user_agent = strformat("rankwise-operator/{}", version()), .qps = options.qps}) {
    if (!options.http_port) return;
    server_.emplace(*options.http_port, [this](std::string_view path, const std::string& token) {
      return answer(path, token);
    });
    log_info("serving metrics and probes on port {}", server_->port());
  }

  void run_alone(const std::stop_token& stop) {
    start_working();
    while (kube::pause(std::chrono::hours(1), stop)) continue;
    stop_working();
  }

  void run_elected(const std::stop_token& stop) {
    kube::Lease lease(client_,
                      {options_.lease_namespace, options_.lease_name, kube::unique_identity()});
    log_info("standing by for the Lease {}/{}", options_.lease_namespace, options_.lease_name);
    const auto on_try = [this](const std::string& trouble) {
      const std::lock_guard lock(mutex_);
      standby_trouble_ = trouble;
    };
    if (!lease.acquire(stop, on_try)) return;
    start_working();
    if (!lease.hold(stop)) {
      log_error("lost the Lease; exiting, since another replica may lead by now");
      std::_Exit(1);
    }
    stop_working();
    lease.release();
  }

 private:
  void start_working() {
    log_info("leading: rankwise-operator {} on {}", version(), kube::transport_name());
    const std::lock_guard lock(mutex_);
    controller_.emplace(client_, options_, metrics_);
  }

  void stop_working() {
    log_info("stopping; running jobs are not affected");
    controller_->stop();
  }

  HttpResponse answer(std::string_view path, const std::string& token) {
    if (path == "/healthz") return {200, "ok\n"};
    if (path == "/metrics" && !options_.public_metrics) {
      if (std::optional<HttpResponse> refusal = guard_.refusal(token)) return std::move(*refusal);
    }
    const std::lock_guard lock(mutex_);
    if (path == "/metrics") {
      return {200, metrics_.expose(controller_ ? controller_->snapshot() : Snapshot())};
    }
    if (path != "/readyz") return {404, "there are /metrics, /healthz and /readyz\n"};
    const std::string trouble = controller_ ? controller_->trouble() : standby_trouble_;
    if (!trouble.empty()) return {503, trouble + "\n"};
    return {200, controller_ ? "leading\n" : "standing by\n"};
  }

  const Options& options_;
  kube::Client client_;
  MetricsGuard guard_{client_};
  Metrics metrics_;
  std::mutex mutex_;
  /// Why it could not take over; empty if it could.
  std::string standby_trouble_ = "starting";
  std::optional<Controller> controller_;
  std::optional<HttpServer> server_;
};

}  // namespace
}  // namespace rankwise::controller

static int run(int argc, char** argv) {
  using namespace rankwise::controller;
#ifdef __GLIBC__
  mallopt(M_ARENA_MAX, 2);  // an arena for each thread would multiply the resident memory
#endif
  std::signal(SIGPIPE, SIG_IGN);
  const Options options = parse_options(argc, argv);
  const std::stop_token stop = stop_on_signal();
  if (options.json_logs) use_json_logs();
  try {
    Operator replica(options);
    options.lease_namespace.empty() ? replica.run_alone(stop) : replica.run_elected(stop);
    return 0;
  } catch (const std::exception& error) {
    rankwise::log_error("{}", error.what());
    return 1;
  }
}

int main(int argc, char** argv) { rankwise::kube::exit_process(run(argc, argv)); }
