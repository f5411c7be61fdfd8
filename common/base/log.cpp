// Header-only, so that neither the static agent nor the Python module needs a shared library.
#define FMT_HEADER_ONLY
#define SPDLOG_FMT_EXTERNAL
#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/ansicolor_sink.h>

#include <array>
#include <memory>

#include "base/environment.h"

namespace rankwise {
namespace {

struct NamedLevel {
  std::string_view name;
  spdlog::level::level_enum level;
};

// In the order of LogLevel.
constexpr std::array<NamedLevel, 5> kLevels{{{"debug", spdlog::level::debug},
                                             {"info", spdlog::level::info},
                                             {"warning", spdlog::level::warn},
                                             {"error", spdlog::level::err},
                                             {"off", spdlog::level::off}}};

std::string pattern(std::string_view label) {
  return strformat("%H:%M:%S.%e rankwise %^%l%$: {}{}%v", label, label.empty() ? "" : ": ");
}

void apply_level_variable(spdlog::logger& logger) {
  const std::optional<std::string> wanted = get_variable("RANKWISE_LOG_LEVEL");
  if (!wanted || wanted->empty()) return;
  for (const auto& [name, level] : kLevels) {
    if (name == *wanted) return logger.set_level(level);
  }
  logger.warn("RANKWISE_LOG_LEVEL is \"{}\"; it takes debug, info, warning, error or off", *wanted);
}

spdlog::logger& logger() {
  // Never destroyed: background threads may log while the process exits.
  static auto* const instance = [] {
    auto* created =
        new spdlog::logger("rankwise", std::make_shared<spdlog::sinks::ansicolor_stderr_sink_mt>());
    created->set_pattern(pattern(""));
    apply_level_variable(*created);
    return created;
  }();
  return *instance;
}

void (*log_writer)(LogLevel, std::string_view) = nullptr;

spdlog::level::level_enum to_spdlog(LogLevel level) {
  return kLevels.at(static_cast<std::size_t>(level)).level;
}

}  // namespace

void log(LogLevel level, std::string_view message) {
  if (!logger().should_log(to_spdlog(level))) return;
  if (log_writer != nullptr) return log_writer(level, message);
  logger().log(to_spdlog(level), spdlog::string_view_t(message.data(), message.size()));
}

void set_log_level(LogLevel level) { logger().set_level(to_spdlog(level)); }

void set_log_writer(void (*writer)(LogLevel, std::string_view)) { log_writer = writer; }

void set_log_label(std::string_view label) { logger().set_pattern(pattern(label)); }

}  // namespace rankwise
