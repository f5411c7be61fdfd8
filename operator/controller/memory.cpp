#include "controller/memory.h"

#include <tuple>

namespace rankwise::controller {
namespace {

auto extent(const job::SetReport& heard) {
  const protocol::Report& report = heard.report;
  return std::tuple(heard.set, report.outcome == protocol::Outcome::completed, report.restarts,
                    report.attempt, report.save_cut_short.has_value(),
                    report.progress ? report.progress->step : -1);
}

}  // namespace

Notes Memory::notes(const std::string& key) const {
  const std::lock_guard lock(mutex_);
  const auto found = notes_.find(key);
  return found == notes_.end() ? Notes() : found->second;
}

void Memory::keep(const std::string& key, Notes notes) {
  const std::lock_guard lock(mutex_);
  notes_.insert_or_assign(key, std::move(notes));
}

std::vector<job::SetReport> Memory::reports(const std::string& key) const {
  const std::lock_guard lock(mutex_);
  const auto found = final_reports_.find(key);
  return found == final_reports_.end() ? std::vector<job::SetReport>() : std::vector{found->second};
}

void Memory::keep_final_report(const std::string& key, job::SetReport report) {
  const std::lock_guard lock(mutex_);
  const auto [known, is_first] = final_reports_.try_emplace(key, report);
  if (!is_first && extent(known->second) < extent(report)) known->second = std::move(report);
}

void Memory::forget_reports(const std::string& key) {
  const std::lock_guard lock(mutex_);
  final_reports_.erase(key);
}

void Memory::forget(const std::string& key) {
  forget_reports(key);
  const std::lock_guard lock(mutex_);
  notes_.erase(key);
}

}  // namespace rankwise::controller
