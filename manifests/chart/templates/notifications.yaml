{{- /* The objects of the notifications module. Its roles are its own, and are never aggregated. */ -}}
{{- $r := .Values.reloader }}
{{- $n := $r.notifications }}
{{- if ($n).enabled }}
{{- $home := include "reloader.namespace" . }}
{{- $ports := include "reloader.notifications.ports" . | fromJsonArray }}
{{- $credentialNamespaces := append (include "reloader.list" $n.credentialNamespaces | fromJsonArray) $home | uniq }}
{{- range $n.serviceAccounts }}
  {{- if not (has (.namespace | default $home) $credentialNamespaces) }}
    {{- fail (printf "reloader.notifications.serviceAccounts: add %s to credentialNamespaces" .namespace) }}
  {{- end }}
{{- end }}

{{- if ne (toString $n.installCRD) "false" }}
---
{{- $keep := dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep")) }}
{{ merge $keep (.Files.Get "files/config-crd.yaml" | fromYaml) | toYaml }}
{{- end }}

{{- if ($r.rbac).enabled }}
  {{- include "reloader.grant" (dict "root" . "suffix" "-configs-role" "rules" (include "reloader.notifications.rules.configs" .)) }}
  {{- $rules := include "reloader.notifications.rules.watched" . }}
  {{- range include "reloader.scopes" . | fromJsonArray }}
    {{- include "reloader.grant" (dict "root" $ "suffix" "-notifications-role" "rules" $rules "namespace" .) }}
  {{- end }}
  {{- range $credentialNamespaces }}
    {{- $rules := include "reloader.notifications.rules.credentials" (list $ .) }}
    {{- include "reloader.grant" (dict "root" $ "suffix" "-credentials-role" "rules" $rules "namespace" .) }}
  {{- end }}
{{- end }}
{{- $name := printf "%s-notifications" (include "reloader.fullname" . | trunc 49 | trimSuffix "-") }}
---
apiVersion: v1
kind: Service
{{ include "reloader.metadata" (dict "root" . "name" $name "from" $n.service) }}
spec:
  type: {{ ($n.service).type | default "ClusterIP" }}
  selector: {{- include "reloader.selector" . | nindent 4 }}
    {{- if not $r.dryRun }}
    reloader/notifications: listening
    {{- end }}
  ports:
    {{- range $ports }}
    - name: {{ quote .name }}
      port: {{ .port }}
      protocol: TCP
    {{- end }}

{{- if ne (toString ($n.netpol).enabled) "false" }}
{{- $senders := dict "namespaceSelector" (dict "matchLabels" (dict "reloader/notifications-sender" "true")) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "reloader.metadata" (dict "root" . "name" $name) }}
spec:
  podSelector:
    matchLabels: {{- include "reloader.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from: {{- ($n.netpol).from | default (list $senders) | toYaml | nindent 8 }}
      ports:
        {{- range $ports }}
        - port: {{ .port }}
        {{- end }}
    {{- /* Policies add up, so this one must not open what reloader.netpol limits. */}}
    {{- if not ($r.netpol).enabled }}
    - ports:
        - port: http
    {{- end }}
{{- end }}
{{- end }}
