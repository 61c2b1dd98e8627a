{{- define "hsm-secrets.monitoringLabels" }}
{{- $root := index . 0 }}{{ $selector := index . 1 }}{{ $selected := dict }}
{{- if $root.Capabilities.APIVersions.Has "monitoring.coreos.com/v1/Prometheus" }}
{{- range (lookup "monitoring.coreos.com/v1" "Prometheus" "" "").items }}
{{- $selected = $selected | default (dig "spec" $selector "matchLabels" dict .) }}
{{- end }}
{{- end }}
{{- merge (dict) ($root.Values.monitoring.labels | default dict) $selected (index . 2) | toJson }}
{{- end }}
