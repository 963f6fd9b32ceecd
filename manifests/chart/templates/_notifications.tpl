{{- /* The flags and rights of the notifications module. */ -}}

{{- define "reloader.notifications.ports" -}}
{{- $defaults := list (dict "name" "webhook" "port" 8090) (dict "name" "event-grid" "port" 8080) (dict "name" "socket" "port" 8000) }}
{{- .Values.reloader.notifications.ports | default $defaults | toJson }}
{{- end }}

{{- define "reloader.notifications.args" -}}
{{- $n := .Values.reloader.notifications }}
{{- $ports := list }}
{{- range include "reloader.notifications.ports" . | fromJsonArray }}
  {{- if eq (toString .port) (include "reloader.port" $) }}
    {{- fail (printf "reloader.notifications.ports: %v is reloader.metricsPort" .port) }}
  {{- end }}
  {{- $ports = append $ports .port }}
{{- end }}
- --enable-notifications=true
- --notifications-ports={{ join "," $ports }}
{{- include "reloader.settings" (list (.Files.Get "files/flags.yaml" | fromYaml).notifications $n) }}
{{- end }}

{{- /* A Config belongs to no namespace. */ -}}
{{- define "reloader.notifications.rules.configs" -}}
{{- $r := .Values.reloader }}
{{- $group := "reloader.external-secrets.io" }}
{{- $verbs := list "get" "list" "watch" }}
{{- if and $r.notifications.removeUpstreamFinalizer (not $r.dryRun) }}{{ $verbs = append $verbs "patch" }}{{ end }}
{{- include "reloader.rule" (list $group (list "configs") $verbs) }}
{{- if not $r.dryRun }}{{ include "reloader.rule" (list $group (list "configs/status") (list "patch")) }}{{ end }}
{{- end }}

{{- /* In every namespace that is watched. Sources and events are in the controller's own role. */ -}}
{{- define "reloader.notifications.rules.watched" -}}
{{- $r := .Values.reloader }}
{{- $destructive := and $r.notifications.allowDestructive (not $r.dryRun) }}
{{- $verbs := list "get" "list" }}
{{- if not $r.dryRun }}{{ $verbs = append $verbs "patch" }}{{ end }}
{{- if $destructive }}{{ $verbs = append $verbs "delete" }}{{ end }}
{{- $destinations := dict
  "apps" (list "deployments")
  "external-secrets.io" (list "externalsecrets" "pushsecrets")
  "workflows.external-secrets.io" (list "workflowruntemplates") }}
{{- range $group, $plurals := $destinations }}
  {{- include "reloader.rule" (list $group $plurals $verbs) }}
  {{- if $destructive }}
    {{- range $plurals }}{{ include "reloader.rule" (list $group (list (print . "/status")) (list "patch")) }}{{ end }}
  {{- end }}
{{- end }}
{{- include "reloader.rule" (list "" (list "namespaces") (list "get")) }}
{{- end }}

{{- /* (list $ NAMESPACE): where a Config's credentials may live. */ -}}
{{- define "reloader.notifications.rules.credentials" -}}
{{- $root := first . }}
{{- $namespace := last . }}
{{- $home := include "reloader.namespace" $root }}
{{- include "reloader.rule" (list "" (list "secrets" "serviceaccounts") (list "get")) }}
{{- $accounts := list }}
{{- range $root.Values.reloader.notifications.serviceAccounts }}
  {{- if eq (.namespace | default $home) $namespace }}{{ $accounts = append $accounts .name }}{{ end }}
{{- end }}
{{- if $accounts }}
  {{- include "reloader.rule" (list "" (list "serviceaccounts/token") (list "create")) }}
  resourceNames: {{ toJson $accounts }}
{{- end }}
{{- /* The pod that listens labels itself, so that the Service passes over a standby. */}}
{{- if and (eq $namespace $home) (not $root.Values.reloader.dryRun) }}
  {{- include "reloader.rule" (list "" (list "pods") (list "patch")) }}
{{- end }}
{{- end }}
