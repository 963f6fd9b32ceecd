{{- /* The service account, and the roles of _rules.tpl bound to it. */ -}}
{{- $r := .Values.reloader }}
{{- if ($r.serviceAccount).create }}
apiVersion: v1
kind: ServiceAccount
{{ include "reloader.metadata" (dict "root" . "name" (include "reloader.account" .) "from" $r.serviceAccount) }}
{{- with include "reloader.pullSecrets" . }}
imagePullSecrets: {{- nindent 2 . }}
{{- end }}
{{ include "reloader.pick" (list $r.serviceAccount "automountServiceAccountToken") }}
{{- end }}

{{- if ($r.rbac).enabled }}
  {{- $home := include "reloader.namespace" . }}
  {{- $rules := include "reloader.rules.watched" . }}
  {{- range include "reloader.scopes" . | fromJsonArray }}
    {{- include "reloader.grant" (dict "root" $ "suffix" "-role" "rules" $rules "namespace" .) }}
  {{- end }}
  {{- if not $r.dryRun }}
    {{- include "reloader.grant" (dict "root" . "suffix" "-metadata-role" "rules" (include "reloader.rules.ledger" .) "namespace" $home) }}
    {{- if $r.enableHA }}
      {{- $namespace := ($r.leaderElection).namespace | default $home }}
      {{- include "reloader.grant" (dict "root" . "suffix" "-lease-role" "rules" (include "reloader.rules.lease" .) "namespace" $namespace) }}
    {{- end }}
  {{- end }}
{{- end }}
