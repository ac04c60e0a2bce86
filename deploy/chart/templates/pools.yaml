{{- with .Values.pools -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: ferrule-pools
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "ferrule.labels" (dict "root" $ "name" "ferrule") | nindent 4 }}
data:
  config.json: |
    {{- dict "resourceList" . | toPrettyJson | nindent 4 }}
{{- end }}
