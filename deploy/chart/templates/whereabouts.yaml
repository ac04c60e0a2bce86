{{- with $namespace := include "ferrule.whereabouts" . }}
{{- $labels := include "ferrule.labels" (dict "root" $ "name" "ferrule") }}
{{- range $kind, $schema := $.Files.Get "whereabouts-schemas.yaml" | fromYaml }}
{{- $name := printf "%ss.whereabouts.cni.cncf.io" (lower $kind) }}
{{- /* Helm would refuse to take over the Go plugin's. */}}
{{- $present := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $name }}
{{- if or (not $present) (eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $present) $.Release.Name) }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ $name }}
  annotations:
    # Deleting a CRD deletes its objects.
    helm.sh/resource-policy: keep
spec:
  group: whereabouts.cni.cncf.io
  scope: Namespaced
  names: {kind: {{ $kind }}, plural: {{ lower $kind }}s, singular: {{ lower $kind }}}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {{- toYaml $schema | nindent 10 }}
{{- end }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: ferrule-whereabouts
  namespace: {{ $namespace | quote }}
  labels: {{- $labels | nindent 4 }}
rules:
  - apiGroups: [whereabouts.cni.cncf.io]
    resources: [ippools, nodeslicepools]
    verbs: [get, list, create, patch]
  - apiGroups: [whereabouts.cni.cncf.io]
    resources: [overlappingrangeipreservations]
    verbs: [get, list, create, patch, delete]
  # To see whether the Go plugin is at work.
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [whereabouts], verbs: [get]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [ferrule-whereabouts-sweep], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: ferrule-whereabouts
  namespace: {{ $namespace | quote }}
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: ferrule-whereabouts}
subjects:
  - {kind: ServiceAccount, name: ferrule, namespace: {{ $.Release.Namespace | quote }}}
---
# The nodes' agents note on it when one of them last swept the cluster. They may not create Leases, since others lead by them.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: ferrule-whereabouts-sweep
  namespace: {{ $namespace | quote }}
  labels: {{- $labels | nindent 4 }}
{{- end }}
