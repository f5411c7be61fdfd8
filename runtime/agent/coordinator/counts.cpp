#include "agent/coordinator/counts.h"

#include <algorithm>

#include "protocol/report_json.h"

namespace rankwise::agent {

void merge_restarts(protocol::Report& report, int restarts, int operator_charges) {
  const int by_agents =
      std::max(report.restarts - report.operator_charges, restarts - operator_charges);
  report.operator_charges = std::max(report.operator_charges, operator_charges);
  report.restarts = by_agents + report.operator_charges;
}

void add_failure(protocol::Report& report, const protocol::Failure& failure) {
  std::vector<protocol::Failure>& failures = report.failures;
  const auto place =
      std::ranges::lower_bound(failures, failure.attempt, {}, &protocol::Failure::attempt);
  if (place == failures.end() || place->attempt != failure.attempt) failures.insert(place, failure);
  if (failures.size() > protocol::kMaxFailures) failures.erase(failures.begin());
}

bool add_divergence(std::vector<protocol::Divergence>& known, const protocol::Divergence& one) {
  const auto place =
      std::ranges::lower_bound(known, one.attempt, {}, &protocol::Divergence::attempt);
  if (place == known.end() || place->attempt != one.attempt) known.insert(place, one);
  const bool recurs = std::ranges::count(known, one.step, &protocol::Divergence::step) > 1;
  if (known.size() > protocol::kMaxFailures) known.erase(known.begin());
  return recurs;
}

}  // namespace rankwise::agent
