# Generated from the chart by deploy/manifests.sh.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ferrule-flannel
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: ferrule-flannel
    app.kubernetes.io/part-of: ferrule
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: ferrule-flannel
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: ferrule-flannel
    app.kubernetes.io/part-of: ferrule
    app.kubernetes.io/version: "0.1.0"
data:
  net-conf.json: |
    {
      "Backend": {
        "Type": "vxlan"
      },
      "Network": "10.244.0.0/16"
    }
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
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ferrule-flannel
  labels:
    app.kubernetes.io/name: ferrule-flannel
    app.kubernetes.io/part-of: ferrule
    app.kubernetes.io/version: "0.1.0"
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ferrule-flannel
  labels:
    app.kubernetes.io/name: ferrule-flannel
    app.kubernetes.io/part-of: ferrule
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ferrule-flannel}
subjects:
  - {kind: ServiceAccount, name: ferrule-flannel, namespace: "kube-system"}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: ferrule-flannel
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: ferrule-flannel
    app.kubernetes.io/part-of: ferrule
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: ferrule-flannel
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ferrule-flannel
        app.kubernetes.io/part-of: ferrule
        app.kubernetes.io/version: "0.1.0"
      annotations:
        # flanneld reads its config once.
        checksum/config: 6fcc99f9a252a61efae2076a1eec60dd8c0a29d23191334094a089019c6d69d1
    spec:
      hostNetwork: true
      priorityClassName: "system-node-critical"
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      serviceAccountName: ferrule-flannel
      initContainers:
        - name: plugin
          image: "flannel/flannel-cni-plugin:v1.8.0-flannel1"
          command: [sh, -ec, "cp /flannel /host/bin/.flannel.new; mv /host/bin/.flannel.new /host/bin/flannel"]
          volumeMounts:
            - {name: cni-bin, mountPath: /host/bin}
        - name: config
          image: "flannel/flannel:v0.27.4"
          command: [sh, -ec, "cd /host/conf; cp /etc/kube-flannel/10-flannel.conflist .flannel.new; mv .flannel.new 10-flannel.conflist"]
          volumeMounts:
            - {name: cni-conf, mountPath: /host/conf}
            - {name: config, mountPath: /etc/kube-flannel}
      containers:
        - name: flanneld
          image: "flannel/flannel:v0.27.4"
          command: [/opt/bin/flanneld, --kube-subnet-mgr]
          args: ["--ip-masq"]
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          securityContext:
            # The udp back end opens /dev/net/tun.
            privileged: false
            capabilities: {add: [NET_ADMIN, NET_RAW]}
          resources:
            requests:
              cpu: 100m
              memory: 50Mi
          volumeMounts:
            - {name: config, mountPath: /etc/kube-flannel}
            - {name: run, mountPath: /run/flannel}
            - {name: xtables-lock, mountPath: /run/xtables.lock}
      volumes:
        - name: config
          configMap: {name: ferrule-flannel}
        - name: cni-bin
          hostPath: {path: "/opt/cni/bin", type: Directory}
        - name: cni-conf
          hostPath: {path: "/etc/cni/net.d", type: DirectoryOrCreate}
        - name: run
          hostPath: {path: "/run/flannel", type: DirectoryOrCreate}
        - name: xtables-lock
          hostPath: {path: "/run/xtables.lock", type: FileOrCreate}
