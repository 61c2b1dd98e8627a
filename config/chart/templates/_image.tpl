{{- define "hsm-secrets.image" }}
{{- $tag := .Values.image.tag }}
{{- if kindIs "invalid" $tag }}{{ $tag = "" }}{{ end }}
{{- if not (kindIs "string" $tag) }}
{{- $tag = toJson $tag }}
{{- if not (regexMatch "^[0-9]{1,15}$" $tag) }}{{ fail "image.tag was read as a number, which may have changed it; put it in quotes" }}{{ end }}
{{- end }}
{{- printf "%s:%s" .Values.image.repository ($tag | default .Chart.AppVersion) | quote }}
{{- end }}
