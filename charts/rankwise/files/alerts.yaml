groups:
- name: rankwise-operator
  rules:
  - alert: RankwiseOperatorDown
    expr: absent(rankwise_leader == 1)
    for: 5m
    labels: {severity: critical}
    annotations: {summary: "No operator leads. Jobs train on, but lost pods are not replaced and no new job starts."}
  - alert: RankwiseOperatorErrors
    expr: sum(rate(rankwise_reconcile_errors_total[5m])) > 0
    for: 15m
    labels: {severity: warning}
    annotations: {summary: The operator's requests keep failing. Its log names the cause.}
  - alert: RankwiseOperatorCannotReachJobs
    expr: sum(rate(rankwise_report_errors_total[5m])) > 0 unless sum(rate(rankwise_reports_total[5m])) > 0
    for: 15m
    labels: {severity: warning}
    annotations: {summary: "No job answers the operator, so the loss of one pod costs a job all of its pods."}
- name: rankwise-jobs
  rules:
  - alert: RankwiseJobFailed
    expr: >-
      max by (namespace, training_job) (rankwise_job_phase{phase="Failed"})
      unless max by (namespace, training_job) (rankwise_job_phase{phase="Failed"} offset 15m)
    labels: {severity: warning}
    annotations: {summary: "{{ $labels.namespace }}/{{ $labels.training_job }} has failed. kubectl rankwise status names the cause."}
  - alert: RankwiseJobStalled
    expr: max by (namespace, training_job) (rankwise_job_stalled) == 1
    for: 5m
    labels: {severity: warning}
    annotations: {summary: "{{ $labels.namespace }}/{{ $labels.training_job }} holds its GPUs and makes no progress. Try kubectl rankwise stacks."}
  - alert: RankwiseJobStuckRestarting
    expr: max by (namespace, training_job) (rankwise_job_phase{phase="Restarting"})
    for: 15m
    labels: {severity: warning}
    annotations: {summary: "{{ $labels.namespace }}/{{ $labels.training_job }} has not trained for 15 minutes. Its status says what it waits for."}
  - alert: RankwiseJobRestartsOften
    expr: max by (namespace, training_job) (increase(rankwise_job_restarts[1h]) + increase(rankwise_job_disruptions[1h])) >= 5
    labels: {severity: warning}
    annotations: {summary: "{{ $labels.namespace }}/{{ $labels.training_job }} has had five faults or more in an hour."}
  - alert: RankwiseJobGoodputLow
    expr: >-
      max by (namespace, training_job) (rankwise_job_goodput_ratio) < 0.7
      and max by (namespace, training_job) (rankwise_job_phase{phase="Running"})
    for: 30m
    labels: {severity: info}
    annotations: {summary: "{{ $labels.namespace }}/{{ $labels.training_job }} trains in under 70% of its time. kubectl rankwise report shows where the rest goes."}
  - alert: RankwiseJobNotSaving
    expr: max by (namespace, training_job) (rankwise_job_storage_problem) == 1
    for: 5m
    labels: {severity: critical}
    annotations: {summary: "The snapshots of {{ $labels.namespace }}/{{ $labels.training_job }} do not reach storage."}
  - alert: RankwiseJobLossNotFinite
    # Only a finite value times 0 is 0.
    expr: >-
      count by (namespace, training_job) (rankwise_job_metric{name=~".*[lL]oss.*", name!~".*best.*"} * 0 != 0)
      and max by (namespace, training_job) (rankwise_job_phase{phase="Running"})
    for: 2m
    labels: {severity: warning}
    annotations: {summary: "The loss of {{ $labels.namespace }}/{{ $labels.training_job }} is not finite."}
