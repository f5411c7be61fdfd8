#include "controller/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <optional>
#include <sstream>

#include "rankwise/version.h"

namespace rankwise::controller {
namespace {

using prometheus::MetricFamily;
using Labels = std::vector<prometheus::ClientMetric::Label>;
using Value = std::optional<double>;

struct Description {
  const char* name;
  const char* help;
};

// In the order of Count.
constexpr std::array<Description, 7> kCounters{{
    {"rankwise_reconcile_errors_total", "Passes over a job that failed and will be repeated."},
    {"rankwise_status_writes_total", "Writes of a job's status."},
    {"rankwise_pods_created_total", "Pods created."},
    {"rankwise_pods_deleted_total", "Pods deleted."},
    {"rankwise_refusals_total", "Tries at creating a set that the API server refused."},
    {"rankwise_reports_total", "Reports received from coordinators."},
    {"rankwise_report_errors_total", "Questions to coordinators that got no answer."},
}};

struct JobGauge {
  Description description;
  Value (*read)(const job::Status&);
};

template <auto kField>
Value of_status(const job::Status& status) {
  return status.*kField;
}

template <auto kField>
Value of_progress(const job::Status& status) {
  return status.progress ? Value((*status.progress).*kField) : std::nullopt;
}

Value data_wait_ratio(const job::Status& status) {
  const Value percent = of_progress<&job::Progress::data_wait_percent>(status);
  return percent ? Value(*percent / 100) : std::nullopt;
}

Value goodput_ratio(const job::Status& status) {
  const Value percent = status.goodput_percent();
  return percent ? Value(*percent / 100) : std::nullopt;
}

constexpr std::array<JobGauge, 17> kJobGauges{{
    {{"rankwise_job_ready_nodes", "Ready pods."}, of_status<&job::Status::ready_nodes>},
    {{"rankwise_job_world_size", "Ranks at present."}, of_status<&job::Status::world_size>},
    {{"rankwise_job_ready_spares", "Spares that could take over at once."},
     of_status<&job::Status::spares_ready>},
    {{"rankwise_job_restarts", "Failures charged."}, of_status<&job::Status::restarts>},
    {{"rankwise_job_disruptions", "Losses not charged."}, of_status<&job::Status::disruptions>},
    {{"rankwise_job_lost_seconds", "Time lost to restarts."},
     of_status<&job::Status::seconds_lost>},
    {{"rankwise_job_step", "The last step reported."}, of_progress<&job::Progress::step>},
    {{"rankwise_job_saved_step", "The last step in storage."},
     of_progress<&job::Progress::saved_step>},
    {{"rankwise_job_safe_step", "The last step that survives the loss of a machine."},
     of_progress<&job::Progress::safe_step>},
    {{"rankwise_job_repeated_seconds", "Time spent on steps that had been done before."},
     [](const job::Status& status) { return Value(status.work.seconds_repeated); }},
    {{"rankwise_job_goodput_ratio", "The share of time spent on new steps."}, goodput_ratio},
    {{"rankwise_job_stalled", "1 while a running job has made no progress for many usual steps."},
     [](const job::Status& status) {
       return Value(status.phase == job::Phase::running && status.progress &&
                    status.progress->stalled_since);
     }},
    {{"rankwise_job_storage_problem", "1 while snapshots do not reach storage."},
     [](const job::Status& status) {
       return Value(!status.is_finished() && status.progress &&
                    !status.progress->storage_problem.empty());
     }},
    {{"rankwise_job_total_steps", "The final step."}, of_progress<&job::Progress::total_steps>},
    {{"rankwise_job_remaining_seconds", "Time left."}, of_progress<&job::Progress::seconds_left>},
    {{"rankwise_job_slowest_rank", "The slowest rank."}, of_progress<&job::Progress::slowest_rank>},
    {{"rankwise_job_data_wait_ratio", "The share of time spent waiting for data."},
     data_wait_ratio},
}};

MetricFamily gauge(Description description) {
  return {description.name, description.help, prometheus::MetricType::Gauge, {}};
}

MetricFamily& add(MetricFamily& family, double value, Labels labels = {}) {
  prometheus::ClientMetric& metric = family.metric.emplace_back();
  metric.label = std::move(labels);
  metric.gauge.value = value;
  return family;
}

MetricFamily single(Description description, double value, Labels labels = {}) {
  MetricFamily family = gauge(description);
  return add(family, value, std::move(labels));
}

Labels labels_of(const job::Job& job) {
  return {{"namespace", job.ns}, {"training_job", job.name}};
}

MetricFamily jobs_by_phase(const Snapshot& snapshot) {
  using enum job::Phase;
  MetricFamily family = gauge({"rankwise_jobs", "Jobs in each phase."});
  for (const job::Phase phase : {pending, running, restarting, suspended, succeeded, failed}) {
    const auto count = std::ranges::count_if(
        snapshot.jobs, [&](const auto& job) { return job->status.phase == phase; });
    add(family, static_cast<double>(count), {{"phase", std::string(name_of(phase))}});
  }
  return family;
}

MetricFamily phase_of_each_job(const Snapshot& snapshot) {
  MetricFamily family = gauge({"rankwise_job_phase", "1, with the job's phase as a label."});
  for (const auto& job : snapshot.jobs) {
    Labels labels = labels_of(*job);
    labels.push_back({"phase", std::string(name_of(job->status.phase))});
    add(family, 1, std::move(labels));
  }
  return family;
}

MetricFamily for_each_job(const Snapshot& snapshot, const JobGauge& job_gauge) {
  MetricFamily family = gauge(job_gauge.description);
  for (const auto& job : snapshot.jobs) {
    if (const Value value = job_gauge.read(job->status)) add(family, *value, labels_of(*job));
  }
  return family;
}

MetricFamily member_losses(const Snapshot& snapshot) {
  MetricFamily family =
      gauge({"rankwise_job_member_loss_seconds", "What each of the last replaced pods cost."});
  for (const auto& job : snapshot.jobs) {
    for (const job::MemberLoss& loss : job->status.losses) {
      if (!loss.seconds) continue;
      Labels labels = labels_of(*job);
      labels.insert(
          labels.end(),
          {{"lost_pod", loss.pod_name}, {"lost_node", loss.node_name}, {"reason", loss.reason}});
      add(family, *loss.seconds, std::move(labels));
    }
  }
  return family;
}

/// Their names are a label, because Prometheus allows few characters in a metric's name.
MetricFamily reported_metrics(const Snapshot& snapshot) {
  MetricFamily family = gauge({"rankwise_job_metric", "The metrics that the program reports."});
  for (const auto& job : snapshot.jobs) {
    if (!job->status.progress) continue;
    for (const auto& [name, value] : job->status.progress->metrics) {
      Labels labels = labels_of(*job);
      labels.push_back({"name", name});
      add(family, std::strtod(value.c_str(), nullptr), std::move(labels));
    }
  }
  return family;
}

}  // namespace

struct Metrics::State {
  prometheus::Registry registry;
  std::vector<prometheus::Counter*> counters;
  prometheus::Histogram& reconcile_seconds =
      prometheus::BuildHistogram()
          .Name("rankwise_reconcile_duration_seconds")
          .Help("The time of one pass over a job, with its requests.")
          .Register(registry)
          .Add({}, prometheus::Histogram::BucketBoundaries{0.001, 0.01, 0.1, 1, 10});
};

Metrics::Metrics() : state_(std::make_unique<State>()) {
  for (const auto& [name, help] : kCounters) {
    state_->counters.push_back(
        &prometheus::BuildCounter().Name(name).Help(help).Register(state_->registry).Add({}));
  }
}

Metrics::~Metrics() = default;

void Metrics::count(Count what) {
  state_->counters.at(static_cast<std::size_t>(what))->Increment();
}

void Metrics::observe_reconcile(std::chrono::duration<double> duration) {
  state_->reconcile_seconds.Observe(duration.count());
}

std::string Metrics::expose(const Snapshot& snapshot) const {
  std::ostringstream text;
  // A family at a time: a sample in this form takes several times the memory of its text.
  const auto write = [&](const std::vector<MetricFamily>& families) {
    prometheus::TextSerializer().Serialize(text, families);
  };
  write(state_->registry.Collect());
  write({single({"rankwise_build_info", "The operator's release."}, 1,
                {{"version", std::string(version())}}),
         single({"rankwise_leader", "1 in the replica that does the work."}, snapshot.is_leader)});
  if (!snapshot.is_leader) return std::move(text).str();

  write({single({"rankwise_queue_depth", "Jobs that wait for a worker."},
                static_cast<double>(snapshot.queue_depth)),
         single({"rankwise_cached_pods", "Pods in the cache."},
                static_cast<double>(snapshot.cached_pods)),
         jobs_by_phase(snapshot)});
  for (const JobGauge& job_gauge : kJobGauges) write({for_each_job(snapshot, job_gauge)});
  write({phase_of_each_job(snapshot)});
  write({member_losses(snapshot), reported_metrics(snapshot)});
  return std::move(text).str();
}

}  // namespace rankwise::controller
