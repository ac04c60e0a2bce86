{{- $resources := dict }}
{{- range concat (.Values.pools | default list) (.Values.policies | default list) }}
{{- $prefix := .resourcePrefix | default $.Values.devicePlugin.resourcePrefix }}
{{- $resource := printf "%s/%s" $prefix .resourceName }}
{{- /* Two pools of one name leave it standing for neither. */}}
{{- $_ := set $resources .resourceName (ternary $resource "" (eq $resource (dig .resourceName $resource $resources))) }}
{{- end }}
{{- range $network := .Values.networks }}
{{- range .config.plugins | default (list .config) }}
{{- $keys := keys . | join " " | lower | splitList " " }}
{{- $hasDevice := or $network.pool (has "deviceid" $keys) (has "master" $keys) (dig "deviceID" false (.capabilities | default dict)) (has "runtimeconfig" $keys) }}
{{- if and (eq (toString .type) "sriov") (not $hasDevice) }}
{{- fail (printf "network %q: sriov needs a VF; give the network a \"pool\"" $network.name) }}
{{- end }}
{{- end }}
---
apiVersion: k8s.cni.cncf.io/v1
kind: NetworkAttachmentDefinition
metadata:
  name: {{ .name | quote }}
  namespace: {{ .namespace | default "default" | quote }}
  labels: {{- include "ferrule.labels" (dict "root" $ "name" "ferrule") | nindent 4 }}
  {{- with .pool }}
  {{- if not (or (contains "/" .) (get $resources .)) }}
  {{- fail (printf "network %q: not exactly one of the pools is named %q; add it, or write prefix/name" $network.name .) }}
  {{- end }}
  annotations:
    k8s.v1.cni.cncf.io/resourceName: {{ get $resources . | default . | quote }}
  {{- end }}
spec:
  config: |
    {{- toPrettyJson .config | nindent 4 }}
{{- end }}
