{{- /* A template, because Helm never upgrades a crds/ folder. Kept, because deleting it deletes every job. */}}
{{- if .Values.crd.install }}
{{- range $path, $_ := .Files.Glob "files/rankwise.dev_*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{- $_ := set $crd.metadata "labels" (include "rankwise.labels" $ | fromYaml) }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
