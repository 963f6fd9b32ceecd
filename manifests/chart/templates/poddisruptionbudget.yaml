{{- /* Keeps a replica up through a node drain. */ -}}
{{- $budget := .Values.reloader.podDisruptionBudget }}
{{- if ($budget).enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "reloader.metadata" (dict "root" .) }}
spec:
  {{- if and (include "reloader.text" $budget.minAvailable) (not $budget.maxUnavailable) }}
  minAvailable: {{ $budget.minAvailable }}
  {{- else }}
  maxUnavailable: {{ include "reloader.text" $budget.maxUnavailable | default 1 }}
  {{- end }}
  selector:
    matchLabels: {{- include "reloader.selector" . | nindent 6 }}
{{- end }}
