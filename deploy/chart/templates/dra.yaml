{{- $driver := include "ferrule.dra" . }}
{{- $labels := include "ferrule.labels" (dict "root" . "name" "ferrule") }}
{{- if and $driver (semverCompare "<1.34.0-0" .Capabilities.KubeVersion.Version) }}
{{- fail "dra.enabled needs Kubernetes 1.34" }}
{{- end }}
{{- range $name, $resource := include "ferrule.draClasses" . | fromJson }}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: {{ $name | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  # A cluster that lacks the feature drops this.
  extendedResourceName: {{ $resource | quote }}
  selectors:
    - cel:
        expression: >-
          device.driver == "{{ $driver }}" &&
          device.attributes["k8s.cni.cncf.io"].resourceName == {{ $resource | quote }}
{{- end }}
{{- if and $driver (dig "anyPoolClass" true .Values.dra) }}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: {{ $driver }}
  labels: {{- $labels | nindent 4 }}
spec:
  selectors:
    - cel: {expression: 'device.driver == "{{ $driver }}"'}
{{- end }}
{{- if and $driver (dig "admissionPolicy" true (.Values.rbac | default dict)) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: ferrule-slices
  labels: {{- $labels | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [resource.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE, DELETE], resources: [resourceslices]}
  matchConditions:
    - name: is-ferrule
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:ferrule"
  variables:
    - name: slice
      expression: 'request.operation == "DELETE" ? oldObject : object'
  validations:
    - message: Ferrule's token may change only its own driver's slices of its own node
      reason: Forbidden
      expression: >-
        variables.slice.spec.driver == "{{ $driver }}" &&
        variables.slice.spec.pool.name == variables.slice.spec.?nodeName.orValue("") &&
        variables.slice.spec.pool.name in request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([])
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: ferrule-slices
  labels: {{- $labels | nindent 4 }}
spec:
  policyName: ferrule-slices
  validationActions: [Deny]
{{- end }}
