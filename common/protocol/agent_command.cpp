#include "protocol/agent_command.h"

#include "base/strformat.h"

namespace rankwise::protocol {

std::vector<std::string> agent_arguments(const AgentSettings& settings) {
  std::vector<std::string> arguments{"agent"};
  const auto add = [&](std::string_view flag, const auto& value) {
    arguments.push_back(strformat("--{}={}", flag, value));
  };
  if (settings.once_per_node) arguments.emplace_back("--once-per-node");
  if (!settings.restart_in_place) arguments.emplace_back("--recreate");
  add("max-restarts", settings.restart_limit);
  add("restarts", settings.restarts);
  for (const int code : settings.fatal_exit_codes) add("fatal-exit-codes", code);
  if (settings.hang_timeout_seconds) add("hang-timeout", *settings.hang_timeout_seconds);
  for (const std::string& module : settings.preload) add("preload", module);
  for (const std::string& word : settings.setup) add("setup", word);
  for (const std::string& word : settings.health_check) add("health-check", word);
  if (!settings.health_check.empty()) add("health-check-timeout", settings.health_check_seconds);
  if (settings.non_finite_steps) add("non-finite-steps", *settings.non_finite_steps);
  if (settings.first_nodes) add("first-nodes", *settings.first_nodes);
  add("grace-period", settings.grace_period_seconds);
  if (!settings.report_file.empty()) add("report-file", settings.report_file);
  add("report-bytes", settings.report_bytes);
  if (!settings.master_ip_file.empty()) add("master-ip-file", settings.master_ip_file);
  if (!settings.all_started_file.empty()) add("all-started-file", settings.all_started_file);
  if (settings.code_parts > 0) add("code-parts", settings.code_parts);
  if (settings.marks_start) arguments.emplace_back(kMarkStartFlag);
  arguments.emplace_back("--");
  return arguments;
}

std::vector<std::string> install_arguments(const std::string& destination) {
  return {"install", destination};
}

}  // namespace rankwise::protocol
