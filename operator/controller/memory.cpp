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
  std::vector<job::SetReport> reports;
  for (const auto* source : {&live_, &parting_}) {
    if (const auto found = source->find(key); found != source->end()) {
      reports.push_back(found->second);
    }
  }
  return reports;
}

bool Memory::hear_live(const std::string& key, job::SetReport report) {
  const std::lock_guard lock(mutex_);
  const auto [known, is_first] = live_.try_emplace(key, report);
  if (is_first) return true;
  if (known->second.set == report.set && known->second.report == report.report) return false;
  known->second = std::move(report);
  return true;
}

void Memory::keep_final_report(const std::string& key, job::SetReport report) {
  const std::lock_guard lock(mutex_);
  const auto [known, is_first] = parting_.try_emplace(key, report);
  if (!is_first && extent(known->second) < extent(report)) known->second = std::move(report);
}

void Memory::forget_reports(const std::string& key) {
  const std::lock_guard lock(mutex_);
  live_.erase(key);
  parting_.erase(key);
}

void Memory::forget(const std::string& key) {
  forget_reports(key);
  const std::lock_guard lock(mutex_);
  notes_.erase(key);
}

}  // namespace rankwise::controller
