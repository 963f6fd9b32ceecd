{{- /* The Service for the metrics, which a ServiceMonitor cannot do without. */ -}}
{{- $service := .Values.reloader.service }}
{{- if or $service (.Values.reloader.serviceMonitor).enabled }}
apiVersion: v1
kind: Service
{{ include "reloader.metadata" (dict "root" . "from" $service) }}
spec:
  selector: {{- include "reloader.selector" . | nindent 4 }}
  {{- with include "reloader.pick" (list $service "ipFamilyPolicy" "ipFamilies") }}
  {{- nindent 2 . }}
  {{- end }}
  ports:
    - name: http
      port: {{ ($service).port | default (include "reloader.port" .) | int }}
      protocol: TCP
      targetPort: http
{{- end }}
