#include "page/timeline.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "base/strformat.h"

namespace rankwise::page {
namespace {

constexpr std::size_t kMaxNodeRows = 16;

double since_start(const Run& run, double time) {
  return std::round(std::clamp(time - run.began, 0.0, run.ended - run.began) * 100) / 100;
}

/// Points of [time, value, step]. One with no value breaks the line between attempts.
Json::List curve(const Run& run, std::optional<double> protocol::Sample::* quantity) {
  Json::List points;
  // With more attempts than this, the gaps would be all there is to see.
  const bool shows_gaps = run.history.attempts.size() * 5 < run.history.samples.size();
  std::optional<int> attempt;
  for (const protocol::Sample& sample : run.history.samples) {
    const std::optional<double>& value = sample.*quantity;
    if (!value || !sample.step) continue;
    const double time = since_start(run, sample.time);
    if (shows_gaps && attempt && attempt != sample.attempt) points.emplace_back(Json::List{time});
    attempt = sample.attempt;
    points.emplace_back(std::isfinite(*value) ? Json::List{time, *value, *sample.step}
                                              : Json::List{time});
  }
  return points;
}

Json::List broken_losses(const Run& run) {
  Json::List marks;
  for (const protocol::Sample& sample : run.history.samples) {
    if (sample.loss && !std::isfinite(*sample.loss))
      marks.emplace_back(Json::List{since_start(run, sample.time), sample.step.value_or(0)});
  }
  return marks;
}

/// Those that changed hands most.
std::set<int> shown_node_ranks(const std::vector<protocol::Stay>& stays) {
  std::map<int, int> counts;
  for (const protocol::Stay& stay : stays) {
    if (stay.node_rank >= 0) ++counts[stay.node_rank];
  }
  std::vector<std::pair<int, int>> ranked;
  ranked.reserve(counts.size());
  for (const auto& [node_rank, count] : counts) ranked.emplace_back(-count, node_rank);
  std::ranges::sort(ranked);
  ranked.resize(std::min(ranked.size(), kMaxNodeRows));
  std::set<int> shown;
  for (const auto& [count, node_rank] : ranked) shown.insert(node_rank);
  return shown;
}

/// Rows of bars, each of [from, to, label, kind].
class Timeline {
 public:
  explicit Timeline(const Run& run) : run_(run) {}

  Json::List rows() {
    const protocol::History& history = run_.history;
    for (const auto* waits : {&history.queued, &history.requeued}) {
      for (const protocol::Span& wait : *waits) {
        if (wait.to - wait.from >= 1) add(wait.from, wait.to, "waiting for machines", "queued");
      }
    }
    end_row("queue");
    add_attempts();
    end_row("attempts");
    for (const int node_rank : shown_node_ranks(history.stays)) {
      add_stays(node_rank);
      end_row(strformat("node {}", node_rank));
    }
    return std::move(rows_);
  }

 private:
  void add_attempts() {
    std::map<int, const protocol::Fault*> faults;
    for (const protocol::Fault& fault : run_.history.faults) faults.emplace(fault.attempt, &fault);
    for (const protocol::Span& attempt : run_.history.attempts) {
      const auto fault = faults.find(attempt.number);
      const bool has_failed = fault != faults.end();
      add(attempt.from, attempt.to,
          strformat("attempt {}{}", attempt.number, has_failed ? ": " + fault->second->reason : ""),
          has_failed ? "failed" : "ran");
    }
  }

  void add_stays(int node_rank) {
    std::vector<const protocol::Stay*> stays;
    std::map<std::string, double> gave_up;
    for (const protocol::Stay& stay : run_.history.stays) {
      if (stay.node_rank == node_rank) stays.push_back(&stay);
      if (stay.node_rank < 0) gave_up[stay.pod] = stay.from;
    }
    std::ranges::sort(stays, {}, &protocol::Stay::from);
    for (std::size_t i = 0; i < stays.size(); ++i) {
      double next = i + 1 < stays.size() ? stays[i + 1]->from : run_.ended;
      if (const auto left = gave_up.find(stays[i]->pod);
          left != gave_up.end() && left->second > stays[i]->from)
        next = std::min(next, left->second);
      add(stays[i]->from, std::min(stays[i]->to.value_or(next), next),
          strformat("{} on {}", stays[i]->pod, stays[i]->machine),
          i % 2 == 0 ? "member" : "successor");
    }
  }

  void add(double from, double to, const std::string& label, const char* kind) {
    bars_.emplace_back(
        Json::List{since_start(run_, from), since_start(run_, std::max(from, to)), label, kind});
  }

  void end_row(const std::string& name) {
    if (!bars_.empty()) rows_.push_back({{"name", name}, {"bars", std::exchange(bars_, {})}});
  }

  const Run& run_;
  Json::List rows_, bars_;
};

}  // namespace

Json chart_data(const Run& run) {
  return {{"seconds", run.ended - run.began},
          {"loss", curve(run, &protocol::Sample::loss)},
          {"notFinite", broken_losses(run)},
          {"pace", curve(run, &protocol::Sample::seconds_per_step)},
          {"timeline", Timeline(run).rows()}};
}

}  // namespace rankwise::page
