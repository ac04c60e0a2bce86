{{- if .Values.uninstall.hook -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "ferrule.hook" (dict "root" . "weight" 0) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "ferrule.hook" (dict "root" . "weight" 0) | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, create, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "ferrule.hook" (dict "root" . "weight" 1) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: ferrule-uninstall}
subjects:
  - {kind: ServiceAccount, name: ferrule-uninstall, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: batch/v1
kind: Job
metadata: {{- include "ferrule.hook" (dict "root" . "weight" 2) | nindent 2 }}
spec:
  backoffLimit: 0
  template:
    spec:
      {{- include "ferrule.pod" . | nindent 6 }}
      serviceAccountName: ferrule-uninstall
      restartPolicy: Never
      containers:
        - name: uninstall
          {{- include "ferrule.image" . | nindent 10 }}
          args:
            - uninstall
            - --all-nodes
            - --namespace={{ .Release.Namespace }}
            {{- with .Values.installer.apiServer }}
            - {{ include "ferrule.text" (printf "--api-server=%s" .) }}
            {{- end }}
            {{- if .Values.uninstall.force }}
            - --force
            {{- end }}
          securityContext:
            runAsUser: 65534
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
{{- end }}
