{{- /* Sizes the controller, where the cluster has the autoscaler. */ -}}
{{- $vpa := .Values.reloader.verticalPodAutoscaler }}
{{- if and ($vpa).enabled (.Capabilities.APIVersions.Has "autoscaling.k8s.io/v1") }}
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
{{ include "reloader.metadata" (dict "root" .) }}
spec:
  targetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ include "reloader.fullname" . | quote }}
  {{- with include "reloader.pick" (list $vpa "recommenders" "updatePolicy") }}
  {{- nindent 2 . }}
  {{- end }}
  resourcePolicy:
    containerPolicies:
      - containerName: {{ include "reloader.fullname" . | quote }}
        {{- with include "reloader.pick" (list $vpa "controlledResources" "controlledValues" "minAllowed" "maxAllowed") }}
        {{- nindent 8 . }}
        {{- end }}
{{- end }}
