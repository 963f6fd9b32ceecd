{{- /* The values of deployment.env.secret, and webhookUrl. */ -}}
{{- with include "reloader.secretEnv" . | fromYaml }}
apiVersion: v1
kind: Secret
{{ include "reloader.metadata" (dict "root" $) }}
type: Opaque
data:
  {{- range $name, $value := . }}
  {{ quote $name }}: {{ b64enc $value | quote }}
  {{- end }}
{{- end }}
