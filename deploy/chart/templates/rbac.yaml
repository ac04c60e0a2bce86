{{- $labels := include "ferrule.labels" (dict "root" . "name" "ferrule") -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ferrule
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ferrule
  labels: {{- $labels | nindent 4 }}
rules:
  # multus lists to say where a missing one is.
  - apiGroups: [k8s.cni.cncf.io]
    resources: [network-attachment-definitions]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [pods]
    verbs: {{ dig "doctorListsPods" true (.Values.rbac | default dict) | ternary "[get, list]" "[get]" }}
  {{- if .Values.installer.hotPlug }}
  - {apiGroups: [""], resources: [pods], verbs: [watch]}
  {{- end }}
  # For the network-status annotation.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  {{- if include "ferrule.needsLabels" . }}
  # For the policies' nodeSelector.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
  {{- end }}
  {{- if include "ferrule.whereabouts" . }}
  # To free the addresses of nodes and StatefulSets that have been deleted.
  - {apiGroups: [""], resources: [nodes], verbs: [get, list]}
  - {apiGroups: [apps], resources: [statefulsets], verbs: [get]}
  {{- end }}
  {{- if include "ferrule.dra" . }}
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [list, watch, create, update, delete]}
  # The list shows when a device that leaves DRA is free of claims.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get, list]}
  # A node owns its slices.
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
  {{- end }}
  {{- if .Values.legacyNetworks }}
  - apiGroups: [kubernetes.com]
    resources: [networks]
    verbs: [get]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ferrule
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ferrule}
subjects:
  - {kind: ServiceAccount, name: ferrule, namespace: {{ .Release.Namespace | quote }}}
