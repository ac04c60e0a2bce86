{{- $config := dict }}
{{- range $key, $list := dict "resourceList" .Values.pools "policies" .Values.policies }}
{{- if $list }}{{ $_ := set $config $key $list }}{{ end }}
{{- end }}
{{- if and (not $config) (include "ferrule.dra" .) }}{{ $_ := set $config "policies" list }}{{ end }}
{{- with $config -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: ferrule-pools
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "ferrule.labels" (dict "root" $ "name" "ferrule") | nindent 4 }}
data:
  config.json: |
    {{- toPrettyJson . | nindent 4 }}
{{- end }}
