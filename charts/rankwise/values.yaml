# docs/operations.md describes these values, and values.schema.json checks them.

image:
  repository: rankwise
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
# For the operator's pods, as {name: ...}.
imagePullSecrets: []

# The image from which each training pod copies the agent. Empty values follow `image`.
agent:
  image:
    repository: ""
    tag: ""
    pullPolicy: ""
  # As {name: ...}. They are added to training pods, so they must exist in each job's namespace.
  imagePullSecrets: []

# One replica leads, and the others stand by.
replicas: 1
# Empty means the whole cluster. Otherwise the operator gets rights in these namespaces only.
watchNamespaces: []

crd:
  # Turn off for a second release in one cluster, or where the CRDs are installed by other means.
  install: true
rbac:
  # Lets the built-in view role read TrainingJobs, and edit and admin write them.
  aggregate: true
# The schedulers whose objects the operator may write.
queues:
  kueue: true
  volcano: true
  coscheduling: true
# What a Node has when it is about to go, or is faulty. Jobs move off it. Each name has the seconds
# that the machine lasts after that, or 0 if nothing is known. Set one to null to ignore it.
# Notices need the right to read Nodes, so they are off with watchNamespaces.
notices:
  enabled: true
  taints:
    aws-node-termination-handler/spot-itn: 120
    aws-node-termination-handler/scheduled-maintenance: 0
    karpenter.sh/disrupted: 120
    cloud.google.com/impending-node-termination: 30
    ToBeDeletedByClusterAutoscaler: 0
  conditions:
    GpuMemWatch: 0
    SysLogsXIDError: 0
    SysLogsSXIDError: 0
    SysLogsGPUFallenOff: 0
networkPolicy:
  # Gives each job a NetworkPolicy that admits only its own pods and the operator.
  enabled: true

log:
  level: info
  format: json
metrics:
  port: 8080
  # Who else may read /metrics, as subjects of a role binding. The ServiceMonitor needs no entry.
  readers: []
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  # A PrometheusRule, for the Prometheus operator.
  alerts:
    enabled: false
    labels: {}
  # A ConfigMap, with the label by which Grafana's sidecar finds it.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
podDisruptionBudget:
  enabled: false
  maxUnavailable: 1

resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 512Mi}
# With no runAsUser, the image's 65532 holds, or the user that OpenShift assigns.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
# Empty spreads the replicas over nodes where it can.
affinity: {}
priorityClassName: ""
# More flags for rankwise-operator, such as --workers=16.
extraArgs: []
