{{- if .Values.flannel.enabled }}
{{- $flannel := .Values.flannel }}
{{- $paths := .Values.hostPaths }}
{{- $labels := include "ferrule.labels" (dict "root" . "name" "ferrule-flannel") }}
{{- $network := dict "Network" $flannel.network "Backend" (dict "Type" $flannel.backend) }}
{{- with $flannel.ipv6Network }}
{{- $_ := merge $network (dict "EnableIPv6" true "IPv6Network" .) }}
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ferrule-flannel
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ferrule-flannel
  labels: {{- $labels | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ferrule-flannel
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ferrule-flannel}
subjects:
  - {kind: ServiceAccount, name: ferrule-flannel, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: ferrule-flannel
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
data:
  net-conf.json: |
    {{- toPrettyJson $network | nindent 4 }}
  10-flannel.conflist: |
    {
      "cniVersion": "1.0.0",
      "name": "cbr0",
      "plugins": [
        {"type": "flannel", "delegate": {"hairpinMode": true, "isDefaultGateway": true}},
        {"type": "portmap", "capabilities": {"portMappings": true}}
      ]
    }
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: ferrule-flannel
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: ferrule-flannel
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations:
        # flanneld reads its config once.
        checksum/config: {{ toJson $network | sha256sum }}
    spec:
      {{- include "ferrule.pod" . | nindent 6 }}
      serviceAccountName: ferrule-flannel
      initContainers:
        - name: plugin
          image: {{ $flannel.pluginImage | quote }}
          command: [sh, -ec, "cp /flannel /host/bin/.flannel.new; mv /host/bin/.flannel.new /host/bin/flannel"]
          volumeMounts:
            - {name: cni-bin, mountPath: /host/bin}
        - name: config
          image: {{ $flannel.image | quote }}
          command: [sh, -ec, "cd /host/conf; cp /etc/kube-flannel/10-flannel.conflist .flannel.new; mv .flannel.new 10-flannel.conflist"]
          volumeMounts:
            - {name: cni-conf, mountPath: /host/conf}
            - {name: config, mountPath: /etc/kube-flannel}
      containers:
        - name: flanneld
          image: {{ $flannel.image | quote }}
          command: [/opt/bin/flanneld, --kube-subnet-mgr]
          args: {{ toJson $flannel.args }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          securityContext:
            # The udp back end opens /dev/net/tun.
            privileged: {{ eq $flannel.backend "udp" }}
            capabilities: {add: [NET_ADMIN, NET_RAW]}
          resources: {{- toYaml $flannel.resources | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/kube-flannel}
            - {name: run, mountPath: /run/flannel}
            - {name: xtables-lock, mountPath: /run/xtables.lock}
      volumes:
        - name: config
          configMap: {name: ferrule-flannel}
        - name: cni-bin
          hostPath: {path: {{ $paths.cniBin | quote }}, type: Directory}
        - name: cni-conf
          hostPath: {path: {{ $paths.primaryConf | default $paths.cniConf | quote }}, type: DirectoryOrCreate}
        - name: run
          hostPath: {path: {{ $paths.flannelRun | quote }}, type: DirectoryOrCreate}
        - name: xtables-lock
          hostPath: {path: {{ $paths.xtablesLock | quote }}, type: FileOrCreate}
{{- end }}
