{{- $name := include "rankwise.name" . }}
{{- $clusterName := include "rankwise.clusterName" . }}
{{- $readers := .Values.metrics.readers | default list }}
{{- if .Values.metrics.serviceMonitor.enabled }}
{{- $readers = append $readers (dict "kind" "ServiceAccount" "name" (print $name "-scraper") "namespace" .Release.Namespace) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}-scraper
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rankwise.labels" . | nindent 4 }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: {{ $name }}-scraper
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rankwise.labels" . | nindent 4 }}
  annotations: {kubernetes.io/service-account.name: {{ $name }}-scraper}
{{- end }}
{{- /* A release that is confined to namespaces gets a right in the cluster only if someone is to read. */}}
{{- if or $readers (not .Values.watchNamespaces) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName }}-reviews
  labels: {{- include "rankwise.labels" . | nindent 4 }}
rules:
- {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterName }}-reviews
  labels: {{- include "rankwise.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $clusterName }}-reviews}
{{ include "rankwise.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName }}-metrics-reader
  labels: {{- include "rankwise.labels" . | nindent 4 }}
rules:
- {nonResourceURLs: [/metrics], verbs: [get]}
{{- end }}
{{- if $readers }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterName }}-metrics-reader
  labels: {{- include "rankwise.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $clusterName }}-metrics-reader}
subjects: {{- toYaml $readers | nindent 0 }}
{{- end }}
