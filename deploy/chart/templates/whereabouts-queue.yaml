{{- with $namespace := include "ferrule.whereabouts" . }}
{{- $labels := include "ferrule.labels" (dict "root" $ "name" "ferrule") }}
{{- $version := semverCompare ">=1.29.0-0" $.Capabilities.KubeVersion.Version | ternary "v1" "v1beta3" }}
# The API server works a patch out anew for each other that gets in ahead of it, so the work grows with the square of
# the writers of one IPPool. With these, it runs a few at a time and queues the rest.
apiVersion: flowcontrol.apiserver.k8s.io/{{ $version }}
kind: PriorityLevelConfiguration
metadata:
  name: ferrule-ippools
  labels: {{- $labels | nindent 4 }}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 1
    borrowingLimitPercent: 0
    limitResponse:
      type: Queue
      queuing: {queues: 1, handSize: 1, queueLengthLimit: 1000}
---
apiVersion: flowcontrol.apiserver.k8s.io/{{ $version }}
kind: FlowSchema
metadata:
  name: ferrule-ippools
  labels: {{- $labels | nindent 4 }}
spec:
  # Ahead of the built-in schema for kube-system's service accounts, which has 900.
  matchingPrecedence: 850
  priorityLevelConfiguration: {name: ferrule-ippools}
  rules:
    - subjects:
        - {kind: ServiceAccount, serviceAccount: {name: ferrule, namespace: {{ $.Release.Namespace | quote }}}}
      resourceRules:
        - apiGroups: [whereabouts.cni.cncf.io]
          resources: [ippools]
          verbs: [patch]
          namespaces: [{{ $namespace | quote }}]
{{- end }}
