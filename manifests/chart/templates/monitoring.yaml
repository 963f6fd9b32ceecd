{{- /* The Prometheus Operator's objects, and the dashboard. */ -}}

{{- /* (list $ MONITOR TOKEN_KEY): the part of a spec that both kinds of monitor share, from the endpoints on. */ -}}
{{- define "reloader.scrape" -}}
{{- $root := first . }}
{{- $monitor := index . 1 }}
  - port: http
    path: /metrics
    {{- with $monitor.timeout }}
    scrapeTimeout: {{ . }}
    {{- end }}
    {{- with include "reloader.pick" (list $monitor "interval" "scheme" "tlsConfig" "honorLabels" "relabelings" (last .)) }}
    {{- nindent 4 . }}
    {{- end }}
    {{- with $monitor.metricRelabelings }}
    metricRelabelings: {{- tpl (toYaml .) $root | nindent 6 }}
    {{- end }}
  namespaceSelector:
    matchNames: [{{ include "reloader.namespace" $root | quote }}]
  selector:
    matchLabels: {{- include "reloader.selector" $root | nindent 6 }}
{{- end }}

{{- $r := .Values.reloader }}
{{- if ($r.podMonitor).enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "reloader.metadata" (dict "root" . "namespace" $r.podMonitor.namespace "from" $r.podMonitor) }}
spec:
  {{- with $r.podMonitor.podTargetLabels }}
  podTargetLabels: {{ toJson . }}
  {{- end }}
  podMetricsEndpoints: {{- include "reloader.scrape" (list . $r.podMonitor "bearerTokenSecret") }}
{{- end }}

{{- if and ($r.serviceMonitor).enabled (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1") }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "reloader.metadata" (dict "root" . "namespace" $r.serviceMonitor.namespace "from" $r.serviceMonitor) }}
spec:
  {{- with $r.serviceMonitor.targetLabels }}
  targetLabels: {{ toJson . }}
  {{- end }}
  endpoints: {{- include "reloader.scrape" (list . $r.serviceMonitor "bearerTokenFile") }}
{{- end }}

{{- if ($r.prometheusRule).enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "reloader.metadata" (dict "root" . "namespace" $r.prometheusRule.namespace "from" $r.prometheusRule) }}
spec: {{- .Files.Get "files/alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}

{{- if ($r.grafanaDashboard).enabled }}
{{- $from := mergeOverwrite (dict "labels" (dict "grafana_dashboard" "1")) $r.grafanaDashboard }}
---
apiVersion: v1
kind: ConfigMap
{{ include "reloader.metadata" (dict "root" . "suffix" "-dashboard" "namespace" $from.namespace "from" $from) }}
data:
  reloader.json: | {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
