apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "rankwise.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rankwise.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "rankwise.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "rankwise.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "rankwise.name" . }}
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      terminationGracePeriodSeconds: 10
      containers:
      - name: operator
        image: "{{ .Values.image.repository }}:{{ include "rankwise.tag" . }}"
        imagePullPolicy: {{ .Values.image.pullPolicy }}
        command: [/usr/bin/rankwise-operator]
        args:
        - --lease-namespace={{ .Release.Namespace }}
        - --lease-name={{ include "rankwise.name" . }}
        - --http-port={{ .Values.metrics.port }}
        - --log-format={{ .Values.log.format }}
        {{- with .Values.agent.image }}
        - --agent-image={{ .repository | default $.Values.image.repository }}:{{ .tag | default (include "rankwise.tag" $) }}
        - --agent-pull-policy={{ .pullPolicy | default $.Values.image.pullPolicy }}
        {{- end }}
        {{- range .Values.agent.imagePullSecrets }}
        - --agent-pull-secret={{ .name }}
        {{- end }}
        {{- range .Values.watchNamespaces }}
        - --namespace={{ . }}
        {{- end }}
        {{- if and .Values.notices.enabled (not .Values.watchNamespaces) }}
        {{- range $name, $seconds := .Values.notices.taints }}
        - {{ printf "--notice-taint=%s=%d" $name (int $seconds) | quote }}
        {{- end }}
        {{- range $name, $seconds := .Values.notices.conditions }}
        - {{ printf "--notice-condition=%s=%d" $name (int $seconds) | quote }}
        {{- end }}
        {{- end }}
        {{- if .Values.networkPolicy.enabled }}
        - --network-policy-from-namespace={{ .Release.Namespace }}
        {{- end }}
        {{- range .Values.extraArgs }}
        - {{ . | quote }}
        {{- end }}
        env:
        - {name: RANKWISE_LOG_LEVEL, value: {{ .Values.log.level }}}
        ports:
        - {name: http, containerPort: {{ .Values.metrics.port }}}
        # Quick at first, so that an install does not wait out a period of the readiness probe.
        startupProbe:
          httpGet: {path: /healthz, port: http}
          periodSeconds: 1
          failureThreshold: 120
        livenessProbe:
          httpGet: {path: /healthz, port: http}
          timeoutSeconds: 5
          failureThreshold: 6
        readinessProbe:
          httpGet: {path: /readyz, port: http}
          periodSeconds: 5
          timeoutSeconds: 5
        resources: {{- toYaml .Values.resources | nindent 10 }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        terminationMessagePolicy: FallbackToLogsOnError
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      affinity:
        {{- if .Values.affinity }}
        {{- toYaml .Values.affinity | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{- include "rankwise.selector" . | nindent 18 }}
        {{- end }}
