#include "controller/options.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cstdlib>

#include "base/environment.h"
#include "rankwise/version.h"

namespace rankwise::controller {
namespace {

void add_seconds(CLI::App& app, const char* flag, std::chrono::seconds& value, const char* help) {
  app.add_option_function<int>(
         flag, [&value](int seconds) { value = std::chrono::seconds(seconds); }, help)
      ->check(CLI::Range(1, 86400))
      ->default_str(std::to_string(value.count()));
}

/// An unset shell variable must not come to mean every namespace, or no election.
std::string refuse_empty(const std::string& ns) {
  return ns.empty() ? "the namespace is empty" : "";
}

void add_process_flags(CLI::App& app, Options& options) {
  app.add_option("--kubeconfig", options.cluster.kubeconfig,
                 "Else KUBECONFIG, ~/.kube/config or the pod's service account");
  app.add_option("--context", options.cluster.context, "The kubeconfig's context");
  app.add_option("--namespace", options.namespaces, "Watch only this namespace; may be repeated")
      ->check(refuse_empty)
      ->default_str("");
  app.add_option("--lease-namespace", options.lease_namespace,
                 "Elect a leader, by a Lease in this namespace")
      ->check(refuse_empty);
  app.add_option("--lease-name", options.lease_name, "That Lease's name")
      ->needs("--lease-namespace");
  app.add_option_function<int>(
         "--http-port", [&](int port) { options.http_port = port; },
         "Serve /metrics, /healthz and /readyz; 0 takes a free port")
      ->check(CLI::Range(0, 65535));
  app.add_flag("--public-metrics", options.public_metrics, "Serve /metrics without a token");
  app.add_option_function<std::string>(
         "--log-format", [&](const std::string& format) { options.json_logs = format == "json"; },
         "RANKWISE_LOG_LEVEL sets the level")
      ->check(CLI::IsMember({"text", "json"}))
      ->default_str("text");
}

void add_pace_flags(CLI::App& app, Options& options) {
  app.add_option("--workers", options.workers, "Jobs that are worked on at once")
      ->check(CLI::Range(1, 256));
  app.add_option("--parallel-requests", options.parallel_requests, "Requests in flight for one job")
      ->check(CLI::Range(1, 256));
  app.add_option("--qps", options.qps, "Requests a second; 0 leaves the pacing to the API server")
      ->check(CLI::Range(0.0, 1e6));
  add_seconds(app, "--report-interval", options.report_interval,
              "Seconds between questions to a running job's coordinator");
  add_seconds(app, "--progress-interval", options.timing.progress,
              "The least seconds between status writes that bring only progress");
  add_seconds(app, "--partial-set-timeout", options.timing.partial_set,
              "Seconds that a job may hold some pods while the others are refused");
  add_seconds(app, "--stuck-pod-timeout", options.timing.stuck_pod,
              "Seconds past its grace period that a terminating pod holds up its successor");
}

void add_job_flags(CLI::App& app, job::RenderOptions& render) {
  app.add_option("--agent-image", render.agent_image, "The image that holds /usr/bin/rankwise");
  app.add_option("--agent-pull-policy", render.agent_pull_policy, "Its pull policy")
      ->check(CLI::IsMember({"Always", "IfNotPresent", "Never"}));
  app.add_option("--agent-pull-secret", render.agent_pull_secrets,
                 "A Secret in each job's namespace for that image; may be repeated")
      ->default_str("");
  app.add_option_function<std::string>(
      "--network-policy-from-namespace",
      [&render](const std::string& ns) {
        render.network_policy = {ns, {{"app.kubernetes.io/name", "rankwise"}}};
      },
      "Give each job a NetworkPolicy that admits its own pods, and operators in this namespace");
}

void add_notice_flag(CLI::App& app, const char* flag, NoticeRules::LeadTimes& rules,
                     const char* help) {
  const auto add = [flag, &rules](const std::vector<std::string>& entries) {
    for (const std::string& entry : entries) {
      const std::size_t equals = entry.find('=');
      auto& lead_time = rules[entry.substr(0, equals)];
      const auto seconds =
          equals == entry.npos ? 0 : parse_integer(flag, entry.substr(equals + 1), 0, 86400);
      if (seconds > 0) lead_time = std::chrono::seconds(seconds);
    }
  };
  app.add_option_function<std::vector<std::string>>(flag, add, help)->type_name("NAME[=SECONDS]");
}

}  // namespace

Options parse_options(int argc, char** argv) {
  Options options{.render = {.agent_image = job::default_agent_image()}};
  CLI::App app("Turns TrainingJobs into pods.", "rankwise-operator");
  app.option_defaults()->always_capture_default();
  app.set_version_flag("--version", std::string(version()));
  add_process_flags(app, options);
  add_pace_flags(app, options);
  add_job_flags(app, options.render);
  add_notice_flag(app, "--notice-taint", options.notices.taints,
                  "Jobs leave a Node with this taint, which then lasts that long; may be repeated");
  add_notice_flag(app, "--notice-condition", options.notices.conditions,
                  "The same for a condition that is True");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error) == 0 ? 0 : 2);
  } catch (const ConfigError& error) {
    app.exit(CLI::ValidationError(error.what()));
    std::exit(2);
  }
  return options;
}

}  // namespace rankwise::controller
