{{/* Names are fixed, since a node has one multus and so a cluster one release. */}}
{{- define "ferrule.labels" -}}
app.kubernetes.io/name: {{ .name }}
app.kubernetes.io/part-of: ferrule
app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
{{- end }}

{{- define "ferrule.image" -}}
{{- with .Values.image -}}
{{- if .digest -}}
image: {{ printf "%s@%s" .repository .digest | quote }}
{{- else -}}
image: {{ printf "%s:%s" .repository (.tag | default $.Chart.AppVersion) | quote }}
{{- end }}
imagePullPolicy: {{ .pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}
{{- end }}

{{/* What every pod here has: it must run before, and after, the node has a pod network. */}}
{{- define "ferrule.pod" -}}
hostNetwork: true
priorityClassName: {{ .Values.priorityClassName | quote }}
nodeSelector: {{- toYaml .Values.nodeSelector | nindent 2 }}
tolerations: {{- toYaml .Values.tolerations | nindent 2 }}
{{- with .Values.affinity }}
affinity: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- end }}

{{/* An argument or variable as plain text: the kubelet would expand $(NAME). */}}
{{- define "ferrule.text" -}}
{{ . | replace "$" "$$" | quote }}
{{- end }}

{{/* Takes the port. */}}
{{- define "ferrule.probes" -}}
startupProbe:
  httpGet: {host: 127.0.0.1, port: {{ . }}, path: /healthz}
  periodSeconds: 1
  timeoutSeconds: 5
  failureThreshold: 120
livenessProbe:
  httpGet: {host: 127.0.0.1, port: {{ . }}, path: /healthz}
  periodSeconds: 30
  timeoutSeconds: 10
readinessProbe:
  httpGet: {host: 127.0.0.1, port: {{ . }}, path: /readyz}
  periodSeconds: 5
  timeoutSeconds: 5
{{- end }}

{{/* Values that an earlier release lacks have their defaults here too, for `helm upgrade --reuse-values`. */}}
{{- define "ferrule.devicePlugins" -}}
{{ .Values.hostPaths.devicePlugins | default "/var/lib/kubelet/device-plugins" | clean }}
{{- end }}

{{/* Not empty if a policy has a nodeSelector. Only then are the nodes' labels read. */}}
{{- define "ferrule.needsLabels" -}}
{{- range .Values.policies }}{{ if .nodeSelector }}true{{ end }}{{ end }}
{{- end }}

{{- define "ferrule.draDriver" }}sriovnetwork.k8snetworkplumbingwg.io{{ end }}

{{/* The driver's name, or empty if it is off. */}}
{{- define "ferrule.dra" -}}
{{- with .Values.dra }}{{ if .enabled }}{{ include "ferrule.draDriver" . }}{{ end }}{{ end }}
{{- end }}

{{/* In JSON, each DRA pool's resource by the name of its DeviceClass. */}}
{{- define "ferrule.draClasses" -}}
{{- $classes := dict }}
{{- range concat (.Values.pools | default list) (.Values.policies | default list) }}
{{- if eq (toString .allocator) "dra" }}
{{- if not (include "ferrule.dra" $) }}
{{- fail (printf "%s has allocator: dra, which needs dra.enabled=true" .resourceName) }}
{{- end }}
{{- $prefix := .resourcePrefix | default $.Values.devicePlugin.resourcePrefix }}
{{- $resource := printf "%s/%s" $prefix .resourceName }}
{{- $name := printf "%s.%s" (.resourceName | lower | replace "_" "-") $prefix }}
{{- if ne $resource (dig $name $resource $classes) }}
{{- fail (printf "%s and %s would both have the DeviceClass %s; rename one" $resource (get $classes $name) $name) }}
{{- end }}
{{- $_ := set $classes $name $resource }}
{{- end }}
{{- end }}
{{- toJson $classes }}
{{- end }}

{{/* The namespace of its objects, or empty if it is off. */}}
{{- define "ferrule.whereabouts" -}}
{{- with .Values.whereabouts }}{{ if .enabled }}{{ .namespace | default "kube-system" }}{{ end }}{{ end }}
{{- end }}

{{- define "ferrule.multusConfig" -}}
{{- $paths := .Values.hostPaths }}
{{- $config := dict "cniDir" $paths.multusState "binDir" $paths.cniBin "kubeletDir" $paths.kubelet }}
{{- if ne (include "ferrule.devicePlugins" .) (printf "%s/device-plugins" (clean $paths.kubelet)) }}
{{- $_ := set $config "devicePluginsDir" (include "ferrule.devicePlugins" .) }}
{{- end }}
{{- if .Values.flannel.enabled }}
{{- $_ := set $config "readinessindicatorfile" "/run/flannel/subnet.env" }}
{{- end }}
{{- mergeOverwrite $config .Values.multus | toJson }}
{{- end }}

{{/* The metadata of an object that exists only while an uninstall runs. */}}
{{- define "ferrule.hook" -}}
name: ferrule-uninstall
namespace: {{ .root.Release.Namespace | quote }}
labels: {{- include "ferrule.labels" (dict "root" .root "name" "ferrule-uninstall") | nindent 2 }}
annotations:
  helm.sh/hook: pre-delete
  helm.sh/hook-weight: {{ .weight | quote }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
