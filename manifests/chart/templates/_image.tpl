{{- /*
Which image runs. A values file written for Stakater's chart often pins Stakater's image, which knows neither this
chart's flags nor its probes. Such a pin is set aside, and the notes say so.
*/ -}}

{{- /* Whether a tag is one of Stakater's releases. This project's tags have no "v". */ -}}
{{- define "reloader.image.theirTag" -}}
{{ if regexMatch "^v(0\\.0|1\\.[0-4]|2\\.0)\\.[0-9]+" (include "reloader.text" .) }}true{{ end }}
{{- end }}

{{- /* As YAML: `asked`, the image that the values name, and `used`. */ -}}
{{- define "reloader.image" -}}
{{- $image := .Values.image | default dict }}
{{- $registry := (.Values.global).imageRegistry | default "" | trimSuffix "/" }}
{{- $ours := "localhost/reloader" }}
{{- if $registry }}{{ $ours = printf "%s/reloader" $registry }}{{ end }}
{{- $repository := $image.repository | default $ours }}
{{- if $registry }}{{ $repository = printf "%s/%s" $registry ($image.name | default "reloader") }}{{ end }}
{{- $tag := include "reloader.text" $image.tag }}
{{- $asked := printf "%s:%s" $repository ($tag | default .Chart.AppVersion) }}
{{- with $image.digest }}{{ $asked = printf "%s@%s" $repository . }}{{ end }}

{{- $theirTag := include "reloader.image.theirTag" $tag }}
{{- $upstream := regexMatch "^((ghcr|docker|index\\.docker)\\.io/)?stakater/reloader$" $repository }}
{{- $mirrored := and (regexMatch "stakater[/_-]reloader$" $repository) (or $theirTag (not $tag)) }}
{{- $tagOnly := and (eq $repository $ours) $theirTag }}
{{- $used := $asked }}
{{- if or $upstream $mirrored $tagOnly }}{{ $used = printf "%s:%s" $ours .Chart.AppVersion }}{{ end }}
{{- dict "asked" $asked "used" $used | toYaml }}
{{- end }}
