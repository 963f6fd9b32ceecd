{{- /* The controller's arguments and environment. */ -}}

{{- /* (list TABLE VALUES): a flag for each value of the table that is set. */ -}}
{{- define "reloader.settings" -}}
{{- $values := last . | default dict }}
{{- range $key, $flag := first . }}
  {{- with include "reloader.text" (get $values $key) }}
- {{ printf "%s=%s" $flag . | quote }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "reloader.args" -}}
{{- $r := .Values.reloader }}
{{- $flags := .Files.Get "files/flags.yaml" | fromYaml }}
{{- include "reloader.settings" (list $flags.settings $r) }}
{{- include "reloader.settings" (list $flags.custom_annotations $r.custom_annotations) }}
{{- if $r.enableHA }}
  {{- include "reloader.settings" (list $flags.leaderElection $r.leaderElection) }}
{{- end }}
{{- range $key, $flag := $flags.switches }}
  {{- if get $r $key }}
- {{ $flag }}=true
  {{- end }}
{{- end }}
{{- if ($r.history).enabled }}
- --enable-history=true
{{- end }}
{{- /* Always said, since the controller would otherwise detect a kind that the roles do not cover. */}}
- --is-openshift={{ not (not $r.isOpenshift) }}
{{- if eq (lower ($r.logFormat | default "")) "json" }}
- --log-format=json
{{- end }}
{{- if ne ($r.reloadStrategy | default "default") "default" }}
- --reload-strategy={{ $r.reloadStrategy }}
{{- end }}
{{- if ne (include "reloader.port" .) "9090" }}
- --metrics-addr=:{{ include "reloader.port" . }}
{{- end }}

{{- if $r.watchGlobally }}
  {{- if $r.namespaces }}
    {{- fail "reloader.namespaces needs reloader.watchGlobally=false" }}
  {{- end }}
  {{- with include "reloader.list" $r.ignoreNamespaces | fromJsonArray }}
- {{ print "--namespaces-to-ignore=" (join "," .) | quote }}
  {{- end }}
  {{- include "reloader.settings" (list (dict "namespaceSelector" "--namespace-selector") $r) }}
{{- else }}
- {{ print "--namespaces=" (include "reloader.watched" . | fromJsonArray | join ",") | quote }}
{{- end }}

{{- if and $r.ignoreSecrets $r.ignoreConfigMaps }}
  {{- fail "reloader.ignoreSecrets and reloader.ignoreConfigMaps are both true, which leaves nothing to watch" }}
{{- else if $r.ignoreSecrets }}
- --resources-to-ignore=secrets
{{- else if $r.ignoreConfigMaps }}
- --resources-to-ignore=configmaps
{{- end }}
{{- with include "reloader.ignoredKinds" . | fromJsonArray }}
- {{ print "--ignored-workload-types=" (join "," .) | quote }}
{{- end }}
{{- range $r.workloadKinds }}
- {{ printf "--workload-kind=%s/%s/%s:%s" .group .version .kind (.templatePath | default "spec.template") | quote }}
{{- end }}
{{- if ($r.notifications).enabled }}{{ include "reloader.notifications.args" . }}{{ end }}
{{- range $r.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}

{{- /* The variables that are kept in the chart's Secret, as YAML. */ -}}
{{- define "reloader.secretEnv" -}}
{{- $set := dict }}
{{- range $name, $value := ((.Values.reloader.deployment).env).secret }}
  {{- with include "reloader.text" $value }}{{ $_ := set $set $name . }}{{ end }}
{{- end }}
{{- with .Values.reloader.webhookUrl }}{{ $_ := set $set "RELOADER_WEBHOOK_URL" . }}{{ end }}
{{- if $set }}{{ toYaml $set }}{{ end }}
{{- end }}

{{- /* Gathered by name, because server-side apply refuses a variable that appears twice. The later one wins. */ -}}
{{- define "reloader.env" -}}
{{- $r := .Values.reloader }}
{{- $user := ($r.deployment).env | default dict }}
{{- $fullname := include "reloader.fullname" . }}
{{- $env := dict }}
{{- range $name, $value := $user.open }}
  {{- with include "reloader.text" $value }}{{ $_ := set $env $name (dict "value" .) }}{{ end }}
{{- end }}
{{- range $name, $_ := include "reloader.secretEnv" . | fromYaml }}
  {{- $_ := set $env $name (dict "valueFrom" (dict "secretKeyRef" (dict "name" $fullname "key" $name))) }}
{{- end }}
{{- range $secret, $keys := $user.existing }}
  {{- range $name, $key := $keys }}
    {{- $_ := set $env $name (dict "valueFrom" (dict "secretKeyRef" (dict "name" $secret "key" (toString $key)))) }}
  {{- end }}
{{- end }}
{{- $fields := dict "POD_NAME" "metadata.name" "POD_NAMESPACE" "metadata.namespace" "RELOADER_NAMESPACE" "metadata.namespace" }}
{{- range $name, $path := merge $fields ($user.field | default dict) }}
  {{- if $path }}{{ $_ := set $env $name (dict "valueFrom" (dict "fieldRef" (dict "fieldPath" $path))) }}{{ end }}
{{- end }}
{{- $_ := set $env "RELOADER_DEPLOYMENT_NAME" (dict "value" $fullname) }}
{{- if $r.enableMetricsByNamespace }}{{ $_ := set $env "METRICS_COUNT_BY_NAMESPACE" (dict "value" "enabled") }}{{ end }}
{{- $list := list }}
{{- range $name, $source := $env }}{{ $list = append $list (set $source "name" $name) }}{{ end }}
{{- toYaml $list }}
{{- end }}
