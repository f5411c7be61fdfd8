{{- define "rankwise.name" -}}
{{- if contains "rankwise" .Release.Name -}}
{{ .Release.Name }}-operator
{{- else -}}
{{ .Release.Name | trunc 45 | trimSuffix "-" }}-rankwise-operator
{{- end -}}
{{- end }}

{{/* Cluster-wide objects carry the namespace too, so that releases of one name do not collide. */}}
{{- define "rankwise.clusterName" -}}
{{ include "rankwise.name" . }}.{{ .Release.Namespace }}
{{- end }}

{{/* The jobs' NetworkPolicies admit the operator by this name. */}}
{{- define "rankwise.selector" -}}
app.kubernetes.io/name: rankwise
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "rankwise.labels" -}}
{{ include "rankwise.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "rankwise.tag" -}}
{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "rankwise.subjects" -}}
subjects:
- kind: ServiceAccount
  name: {{ include "rankwise.name" . }}
  namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{/* What the operator may do where it watches jobs. docs/security.md gives the reasons. */}}
{{- define "rankwise.rules" -}}
rules:
- {apiGroups: [rankwise.dev], resources: [trainingjobs], verbs: [list, watch, delete]}
- {apiGroups: [rankwise.dev], resources: [trainingjobs/status], verbs: [patch]}
- {apiGroups: [rankwise.dev], resources: [trainingjobs/finalizers], verbs: [update]}
- {apiGroups: [rankwise.dev], resources: [traininghistories], verbs: [get, create, update]}
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [services], verbs: [get, list, watch, create, patch]}
- {apiGroups: [""], resources: [events, secrets], verbs: [create]}
{{- if and .Values.notices.enabled (not .Values.watchNamespaces) }}
- {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
{{- end }}
{{- if .Values.queues.kueue }}
- {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [delete]}
{{- end }}
{{- if .Values.queues.volcano }}
- {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [get, create, delete]}
{{- end }}
{{- if .Values.queues.coscheduling }}
- {apiGroups: [scheduling.x-k8s.io], resources: [podgroups], verbs: [get, create, delete]}
{{- end }}
{{- if .Values.networkPolicy.enabled }}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, create, patch]}
{{- end }}
{{- end }}
