{{- if .Values.metrics.alerts.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "rankwise.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "rankwise.labels" . | fromYaml) .Values.metrics.alerts.labels | toYaml | nindent 4 }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.metrics.dashboard.enabled }}
{{- $source := dict "type" "prometheus" "uid" "${datasource}" }}
{{- $panels := list }}
{{- range $index, $panel := (.Files.Get "files/panels.yaml" | fromYaml).panels }}
{{- $query := $panel.query | replace "JOB" `namespace=~"$namespace", training_job=~"$job"` | replace "BY" "by (namespace, training_job)" }}
{{- $panels = append $panels (dict
  "id" (add1 $index) "type" "timeseries" "title" $panel.title "datasource" $source
  "gridPos" (dict "w" 8 "h" 8 "x" (mul 8 (mod $index 3)) "y" (mul 8 (div $index 3)))
  "fieldConfig" (dict "defaults" (dict "unit" $panel.unit) "overrides" list)
  "targets" (list (dict "refId" "A" "expr" $query "legendFormat" (default "{{namespace}}/{{training_job}}" $panel.legend)))) }}
{{- end }}
{{- $choice := dict "type" "query" "datasource" $source "refresh" 2 "multi" true "includeAll" true "allValue" ".*" "current" (dict "text" "All" "value" "$__all") }}
{{- $variables := list
  (dict "name" "datasource" "type" "datasource" "query" "prometheus")
  (merge (dict "name" "namespace" "query" "label_values(rankwise_job_phase, namespace)") $choice)
  (merge (dict "name" "job" "query" `label_values(rankwise_job_phase{namespace=~"$namespace"}, training_job)`) $choice) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "rankwise.name" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "rankwise.labels" . | fromYaml) .Values.metrics.dashboard.labels | toYaml | nindent 4 }}
data:
  rankwise.json: {{ dict "uid" "rankwise" "title" "Rankwise" "schemaVersion" 39 "refresh" "30s" "time" (dict "from" "now-6h" "to" "now") "templating" (dict "list" $variables) "panels" $panels | toJson | quote }}
{{- end }}
