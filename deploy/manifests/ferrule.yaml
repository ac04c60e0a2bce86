# Generated from the chart by deploy/manifests.sh.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: network-attachment-definitions.k8s.cni.cncf.io
spec:
  group: k8s.cni.cncf.io
  scope: Namespaced
  names:
    kind: NetworkAttachmentDefinition
    plural: network-attachment-definitions
    singular: network-attachment-definition
    shortNames: [nad, net-attach-def]
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: A network that a pod can ask for in its k8s.v1.cni.cncf.io/networks annotation.
          type: object
          properties:
            spec:
              type: object
              properties:
                config:
                  description: A CNI config or config list, as JSON text.
                  type: string

---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ferrule
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: ferrule
    app.kubernetes.io/part-of: ferrule
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: ferrule-pools
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: ferrule
    app.kubernetes.io/part-of: ferrule
    app.kubernetes.io/version: "0.1.0"
data:
  config.json: |
    {
      "resourceList": [
        {
          "resourceName": "sriov",
          "selectors": {
            "drivers": [
              "iavf",
              "ixgbevf",
              "igbvf"
            ]
          }
        }
      ]
    }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ferrule
  labels:
    app.kubernetes.io/name: ferrule
    app.kubernetes.io/part-of: ferrule
    app.kubernetes.io/version: "0.1.0"
rules:
  # multus lists to say where a missing one is.
  - apiGroups: [k8s.cni.cncf.io]
    resources: [network-attachment-definitions]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list]
  # For the network-status annotation.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ferrule
  labels:
    app.kubernetes.io/name: ferrule
    app.kubernetes.io/part-of: ferrule
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ferrule}
subjects:
  - {kind: ServiceAccount, name: ferrule, namespace: "kube-system"}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: ferrule
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: ferrule
    app.kubernetes.io/part-of: ferrule
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: ferrule
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ferrule
        app.kubernetes.io/part-of: ferrule
        app.kubernetes.io/version: "0.1.0"
      annotations:
        kubectl.kubernetes.io/default-container: installer
    spec:
      hostNetwork: true
      priorityClassName: "system-node-critical"
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      serviceAccountName: ferrule
      # Only the installer gets the token.
      automountServiceAccountToken: false
      hostPID: true
      containers:
        - name: installer
          image: "localhost/ferrule:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          args:
            - install
            - --listen=127.0.0.1:9471
            - "--multus-config={\"binDir\":\"/opt/cni/bin\",\"cniDir\":\"/var/lib/cni/multus\",\"kubeletDir\":\"/var/lib/kubelet\"}"
            - --retry-dels
          env:
            - name: FERRULE_NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - {name: FERRULE_ENTER_HOST, value: "true"}
            - {name: FERRULE_CNI_BIN_DIR, value: "/opt/cni/bin"}
            - {name: FERRULE_CNI_CONF_DIR, value: "/etc/cni/net.d"}
            - {name: FERRULE_MULTUS_STATE_DIR, value: "/var/lib/cni/multus"}
            - {name: FERRULE_SRIOV_STATE_DIR, value: "/var/lib/cni/sriov"}
          securityContext: {privileged: true, readOnlyRootFilesystem: true}
          resources:
            limits:
              memory: 64Mi
            requests:
              cpu: 5m
              memory: 8Mi
          startupProbe:
            httpGet: {host: 127.0.0.1, port: 9471, path: /healthz}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: 9471, path: /healthz}
            periodSeconds: 30
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: 9471, path: /readyz}
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
            - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
            # For `ferrule doctor`.
            - {name: pools, mountPath: /etc/pcidp, readOnly: true}
            - {name: cni-bin, mountPath: "/opt/cni/bin"}
            - {name: cni-conf, mountPath: "/etc/cni/net.d"}
            - {name: multus-state, mountPath: "/var/lib/cni/multus"}
            - {name: sriov-state, mountPath: "/var/lib/cni/sriov"}
        - name: device-plugin
          image: "localhost/ferrule:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          command: [/usr/bin/sriovdp]
          args:
            - --listen=127.0.0.1:9472
            - --resource-prefix=intel.com
            - "--kubelet-dir=/var/lib/kubelet"
            - "--device-plugins-dir=/var/lib/kubelet/device-plugins"
            - "--device-info-dir=/var/run/k8s.cni.cncf.io/devinfo/dp"
            - --basic-metrics
          ports:
            - {name: metrics, containerPort: 9472}
          securityContext: {privileged: true, readOnlyRootFilesystem: true}
          resources:
            limits:
              memory: 64Mi
            requests:
              cpu: 5m
              memory: 12Mi
          startupProbe:
            httpGet: {host: 127.0.0.1, port: 9472, path: /healthz}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: 9472, path: /healthz}
            periodSeconds: 30
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: 9472, path: /readyz}
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
            - {name: pools, mountPath: /etc/pcidp, readOnly: true}
            - {name: claims, mountPath: "/var/lib/kubelet/plugins/sriovnetwork.k8snetworkplumbingwg.io"}
            - {name: device-info, mountPath: "/var/run/k8s.cni.cncf.io/devinfo/dp"}
            - {name: device-plugins, mountPath: "/var/lib/kubelet/device-plugins"}
            - {name: plugins-registry, mountPath: "/var/lib/kubelet/plugins_registry"}
            - {name: pod-resources, mountPath: "/var/lib/kubelet/pod-resources"}
      volumes:
        - name: token
          projected:
            sources:
              # The API server treats a token of this lifetime as it does an automounted one.
              - serviceAccountToken: {path: token, expirationSeconds: 3607}
              - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
        - name: claims
          hostPath: {path: "/var/lib/kubelet/plugins/sriovnetwork.k8snetworkplumbingwg.io", type: DirectoryOrCreate}
        - name: cni-bin
          hostPath: {path: "/opt/cni/bin", type: Directory}
        - name: cni-conf
          hostPath: {path: "/etc/cni/net.d", type: DirectoryOrCreate}
        - name: device-info
          hostPath: {path: "/var/run/k8s.cni.cncf.io/devinfo/dp", type: DirectoryOrCreate}
        - name: device-plugins
          hostPath: {path: "/var/lib/kubelet/device-plugins", type: Directory}
        - name: multus-state
          hostPath: {path: "/var/lib/cni/multus", type: DirectoryOrCreate}
        - name: plugins-registry
          hostPath: {path: "/var/lib/kubelet/plugins_registry", type: Directory}
        - name: pod-resources
          hostPath: {path: "/var/lib/kubelet/pod-resources", type: Directory}
        - name: sriov-state
          hostPath: {path: "/var/lib/cni/sriov", type: DirectoryOrCreate}
        - name: pools
          configMap: {name: ferrule-pools}
