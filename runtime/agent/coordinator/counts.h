#pragma once

#include "protocol/report.h"

/// A report's counts outlive the coordinator that made them, in its members and in the operator.
namespace rankwise::agent {

/// The agents' charges and the operator's each take the higher count, and add up.
void merge_restarts(protocol::Report& report, int restarts, int operator_charges);
/// Keeps the last few, one for each attempt, in order.
void add_failure(protocol::Report& report, const protocol::Failure& failure);
/// The same. True if another attempt diverged at that step.
bool add_divergence(std::vector<protocol::Divergence>& known, const protocol::Divergence& one);

}  // namespace rankwise::agent
