# Generated from the chart by deploy/manifests.sh.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ferrule-uninstall
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: ferrule-uninstall
    app.kubernetes.io/part-of: ferrule
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: ferrule-uninstall
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: ferrule-uninstall
    app.kubernetes.io/part-of: ferrule
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, create, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: ferrule-uninstall
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: ferrule-uninstall
    app.kubernetes.io/part-of: ferrule
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: ferrule-uninstall}
subjects:
  - {kind: ServiceAccount, name: ferrule-uninstall, namespace: "kube-system"}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: ferrule-uninstall
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: ferrule-uninstall
    app.kubernetes.io/part-of: ferrule
    app.kubernetes.io/version: "0.1.0"
spec:
  backoffLimit: 0
  template:
    spec:
      hostNetwork: true
      priorityClassName: "system-node-critical"
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      serviceAccountName: ferrule-uninstall
      restartPolicy: Never
      containers:
        - name: uninstall
          image: "localhost/ferrule:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          args:
            - uninstall
            - --all-nodes
            - --namespace=kube-system
          securityContext:
            runAsUser: 65534
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
