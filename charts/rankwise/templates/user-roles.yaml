{{- if .Values.rbac.aggregate }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "rankwise.clusterName" . }}-view
  labels:
    {{- include "rankwise.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: [rankwise.dev]
  resources: [trainingjobs, trainingjobs/status, trainingjobs/scale, traininghistories]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "rankwise.clusterName" . }}-edit
  labels:
    {{- include "rankwise.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
- apiGroups: [rankwise.dev]
  resources: [trainingjobs, trainingjobs/scale]
  verbs: [create, update, patch, delete, deletecollection]
{{- end }}
