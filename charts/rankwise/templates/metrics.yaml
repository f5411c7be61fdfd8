apiVersion: v1
kind: Service
metadata:
  name: {{ include "rankwise.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rankwise.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "rankwise.selector" . | nindent 4 }}
  ports:
  - {name: http, port: {{ .Values.metrics.port }}, targetPort: http}
{{- if .Values.metrics.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "rankwise.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "rankwise.labels" . | fromYaml) .Values.metrics.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "rankwise.selector" . | nindent 6 }}
  endpoints:
  - port: http
    path: /metrics
    scheme: https
    # The operator signs its own certificate. The token is good only for reading metrics.
    tlsConfig: {insecureSkipVerify: true}
    authorization:
      credentials: {name: {{ include "rankwise.name" . }}-scraper, key: token}
    interval: {{ .Values.metrics.serviceMonitor.interval }}
    # A job's metrics carry the job's namespace, not the operator's.
    honorLabels: true
{{- end }}
