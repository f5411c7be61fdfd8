# The dashboard's panels, three in a row. In a query, JOB selects the chosen jobs, and BY groups by job.
panels:
- {title: Jobs, unit: none, legend: "{{phase}}", query: max by (phase) (rankwise_jobs)}
- {title: Goodput, unit: percentunit, query: "max BY (rankwise_job_goodput_ratio{JOB})"}
- {title: Step, unit: none, query: "max BY (rankwise_job_step{JOB})"}
- title: Loss
  unit: none
  legend: "{{training_job}} {{name}}"
  query: max by (namespace, training_job, name) (rankwise_job_metric{JOB, name=~".*[lL]oss.*"})
- {title: Steps a second, unit: none, query: "max BY (clamp_min(deriv(rankwise_job_step{JOB}[5m]), 0))"}
- {title: Time left, unit: s, query: "max BY (rankwise_job_remaining_seconds{JOB})"}
- {title: Restarts and disruptions, unit: none, query: "max BY (rankwise_job_restarts{JOB} + rankwise_job_disruptions{JOB})"}
- {title: Time lost and repeated, unit: s, query: "max BY (rankwise_job_lost_seconds{JOB} + rankwise_job_repeated_seconds{JOB})"}
- {title: Steps not yet in storage, unit: none, query: "max BY (rankwise_job_step{JOB} - rankwise_job_saved_step{JOB})"}
- {title: Waiting for data, unit: percentunit, query: "max BY (rankwise_job_data_wait_ratio{JOB})"}
- {title: Ranks, unit: none, query: "max BY (rankwise_job_world_size{JOB})"}
- {title: Ready spares, unit: none, query: "max BY (rankwise_job_ready_spares{JOB})"}
- title: The operator's passes, 99th percentile
  unit: s
  legend: pass
  query: histogram_quantile(0.99, sum by (le) (rate(rankwise_reconcile_duration_seconds_bucket[5m])))
- {title: The operator's errors, unit: ops, legend: errors, query: "sum(rate(rankwise_reconcile_errors_total[5m]))"}
- {title: Jobs that wait for the operator, unit: none, legend: jobs, query: max(rankwise_queue_depth)}
