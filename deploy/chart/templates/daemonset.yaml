{{- $labels := include "ferrule.labels" (dict "root" . "name" "ferrule") }}
{{- $paths := .Values.hostPaths }}
{{- /* Each folder is mounted at the node's own path, so a path means the same inside and out. */}}
{{- $installer := dict "cni-conf" $paths.cniConf "cni-bin" $paths.cniBin "sriov-state" $paths.sriovState }}
{{- $hostPID := dig "hostPID" true .Values.installer }}
{{- $_ := set $installer "multus-state" (.Values.multus.cniDir | default $paths.multusState) }}
{{- if and $paths.primaryConf (ne (clean $paths.primaryConf) (clean $paths.cniConf)) }}
{{- $_ := set $installer "primary-conf" $paths.primaryConf }}
{{- end }}
{{- if and .Values.installer.hotPlug (not $hostPID) }}
{{- fail "installer.hotPlug needs installer.hostPID, to run plugins among the node's files" }}
{{- end }}
{{- if .Values.installer.socket }}
{{- $_ := set $installer "socket" ($paths.multusSocket | default "/run/multus") }}
{{- end }}
{{- $whereabouts := include "ferrule.whereabouts" . }}
{{- if $whereabouts }}
{{- $_ := set $installer "whereabouts-state" ($paths.whereaboutsState | default "/var/lib/cni/whereabouts") }}
{{- end }}
{{- $dra := include "ferrule.dra" . }}
{{- /* Claims need their driver after the last pool has gone. */}}
{{- $hasPools := or .Values.pools .Values.policies $dra }}
{{- $metrics := .Values.metrics | default dict }}
{{- $plugin := dict }}
{{- if $hasPools }}
{{- $_ := set $plugin "device-info" $paths.deviceInfo }}
{{- $_ := set $plugin "device-plugins" (include "ferrule.devicePlugins" .) }}
{{- range list "plugins_registry" "pod-resources" }}
{{- $_ := set $plugin (replace "_" "-" .) (printf "%s/%s" (clean $paths.kubelet) .) }}
{{- end }}
{{- /* Also with DRA off, or turning it off would give the kubelet the VFs that claims still hold. */}}
{{- $_ := set $plugin "claims" (printf "%s/plugins/%s" (clean $paths.kubelet) (include "ferrule.draDriver" .)) }}
{{- if $dra }}
{{- $_ := set $plugin "credential" (printf "%s/multus.d" (clean $paths.cniConf)) }}
{{- end }}
{{- if or .Values.devicePlugin.useCdi $dra }}
{{- $_ := set $plugin "cdi" $paths.cdi }}
{{- end }}
{{- end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: ferrule
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: ferrule
  updateStrategy:
    rollingUpdate:
      maxUnavailable: {{ .Values.maxUnavailable }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations:
        kubectl.kubernetes.io/default-container: installer
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "ferrule.pod" . | nindent 6 }}
      serviceAccountName: ferrule
      # Only the installer gets the token.
      automountServiceAccountToken: false
      hostPID: {{ $hostPID }}
      containers:
        - name: installer
          {{- include "ferrule.image" . | nindent 10 }}
          args:
            - install
            - --listen={{ if and $whereabouts (or .Values.devicePlugin.exposeMetrics $metrics.podMonitor) }}0.0.0.0{{ else }}127.0.0.1{{ end }}:{{ .Values.installer.port }}
            - {{ include "ferrule.text" (printf "--multus-config=%s" (include "ferrule.multusConfig" .)) }}
            {{- if $hostPID }}
            - --retry-dels
            {{- end }}
            {{- if .Values.installer.hotPlug }}
            - --hot-plug
            {{- end }}
            {{- if $.Values.policies }}
            - --node-labels=/run/ferrule/labels.json
            {{- end }}
            {{- with $whereabouts }}
            - --whereabouts={{ . }}
            {{- end }}
            {{- with .Values.installer.apiServer }}
            - {{ include "ferrule.text" (printf "--api-server=%s" .) }}
            {{- end }}
            {{- with .Values.installer.primaryConfFile }}
            - {{ include "ferrule.text" (printf "--primary-conf-file=%s" .) }}
            {{- end }}
          env:
            - name: FERRULE_NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - {name: FERRULE_ENTER_HOST, value: "true"}
            {{- range $name, $path := $installer }}
            - {name: FERRULE_{{ $name | upper | replace "-" "_" }}_DIR, value: {{ include "ferrule.text" $path }}}
            {{- end }}
          {{- if $whereabouts }}
          ports:
            - {name: addresses, containerPort: {{ .Values.installer.port }}}
          {{- end }}
          securityContext: {privileged: true, readOnlyRootFilesystem: true}
          resources: {{- toYaml .Values.installer.resources | nindent 12 }}
          {{- include "ferrule.probes" .Values.installer.port | nindent 10 }}
          volumeMounts:
            - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
            {{- if $hasPools }}
            # For `ferrule doctor`.
            - {name: pools, mountPath: /etc/pcidp, readOnly: true}
            {{- end }}
            {{- if $.Values.policies }}
            - {name: labels, mountPath: /run/ferrule}
            {{- end }}
            {{- range $name, $path := $installer }}
            - {name: {{ $name }}, mountPath: {{ $path | quote }}}
            {{- end }}
        {{- if $hasPools }}
        {{- with .Values.devicePlugin }}
        - name: device-plugin
          {{- include "ferrule.image" $ | nindent 10 }}
          command: [/usr/bin/sriovdp]
          args:
            - --listen={{ ternary "0.0.0.0" "127.0.0.1" (not (empty (or .exposeMetrics $metrics.podMonitor))) }}:{{ .port }}
            - --resource-prefix={{ .resourcePrefix }}
            - {{ include "ferrule.text" (printf "--kubelet-dir=%s" $paths.kubelet) }}
            - {{ include "ferrule.text" (printf "--device-plugins-dir=%s" (include "ferrule.devicePlugins" $)) }}
            - {{ include "ferrule.text" (printf "--device-info-dir=%s" $paths.deviceInfo) }}
            {{- if not (or $metrics.enabled $metrics.podMonitor) }}
            - --basic-metrics
            {{- end }}
            {{- if $.Values.policies }}
            - --node-labels=/run/ferrule/labels.json
            {{- end }}
            {{- if .useCdi }}
            - --use-cdi
            {{- end }}
            {{- if or .useCdi $dra }}
            - {{ include "ferrule.text" (printf "--cdi-dir=%s" $paths.cdi) }}
            {{- end }}
            {{- if $dra }}
            - {{ include "ferrule.text" (printf "--kubeconfig=%s/multus.kubeconfig" $plugin.credential) }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ .port }}}
          securityContext: {privileged: true, readOnlyRootFilesystem: true}
          resources: {{- toYaml .resources | nindent 12 }}
          {{- include "ferrule.probes" .port | nindent 10 }}
          volumeMounts:
            - {name: pools, mountPath: /etc/pcidp, readOnly: true}
            {{- if $.Values.policies }}
            - {name: labels, mountPath: /run/ferrule, readOnly: true}
            {{- end }}
            {{- range $name, $path := $plugin }}
            - {name: {{ $name }}, mountPath: {{ $path | quote }}}
            {{- end }}
        {{- end }}
        {{- end }}
      volumes:
        - name: token
          projected:
            sources:
              # The API server treats a token of this lifetime as it does an automounted one.
              - serviceAccountToken: {path: token, expirationSeconds: 3607}
              - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
        {{- range $name, $path := merge dict $installer $plugin }}
        {{- /* A wrong path for the runtime's or the kubelet's folder must fail, not make a new one. */}}
        {{- $theirs := has $name (list "cni-bin" "device-plugins" "plugins-registry" "pod-resources") }}
        - name: {{ $name }}
          hostPath: {path: {{ $path | quote }}, type: {{ ternary "Directory" "DirectoryOrCreate" $theirs }}}
        {{- end }}
        {{- if $hasPools }}
        - name: pools
          configMap: {name: ferrule-pools}
        {{- end }}
        {{- if $.Values.policies }}
        - name: labels
          emptyDir: {}
        {{- end }}
