image:
  # `make image` writes the archive: push it to your registry, or import it on each node.
  repository: localhost/ferrule
  # Defaults to the chart's appVersion.
  tag: ""
  # Such as sha256:0123...; wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The device plugin's resourceList. A change reaches the nodes with no restart.
# With no pool and no policy there is no device plugin.
#   - resourceName: sriov
#     selectors: {pfNames: [ens1f0]}
pools: []

# Each makes VFs and a pool of them. The fields are those of a SriovNetworkNodePolicy's spec.
#   - resourceName: dpdk
#     nicSelector: {pfNames: ["ens1f0#4-7"]}
#     numVfs: 8
#     deviceType: vfio-pci
policies: []

# NetworkAttachmentDefinitions.
#   - name: vlan100
#     namespace: default      # the default
#     pool: sriov             # one of the pools or policies above, or any prefix/name
#     config: {cniVersion: 1.0.0, type: sriov, vlan: 100}
networks: []

# Adds the VFs that a pod's networks need to its resource requests. Needs Kubernetes 1.36, or a feature gate in 1.34 and 1.35.
injector:
  enabled: false
  # Pods of any namespace may name these namespaces' networks. Those of `networks` count too.
  sharedNamespaces: [default]

# Lets a pool or a policy have `allocator: dra`. Needs Kubernetes 1.34. Keep it on until no claim of such a pool is left.
dra:
  enabled: false
  # Also make dra-driver-sriov's DeviceClass, through which a claim may get a VF of any DRA pool.
  anyPoolClass: true

# Serve the IPAM type whereabouts: installs its CRDs, its binary and its rights. A node's Go binary is replaced.
whereabouts:
  enabled: false
  # Where its objects are. To take over from the Go plugin, this must be the namespace of that one's DaemonSet.
  namespace: kube-system

metrics:
  # Also serve the VFs' traffic, their pods and the CNI calls. `podMonitor` turns this on too.
  enabled: false
  # These two need the Prometheus Operator. A PodMonitor opens the port as `devicePlugin.exposeMetrics` does.
  podMonitor: false
  rules: false
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  # For those objects, such as the `release` label by which a Prometheus selects them.
  labels: {}

# Keys for the generated multus config, such as namespaceIsolation or logLevel.
multus: {}

installer:
  # The API server's URL, for nodes that cannot reach the `kubernetes` service.
  apiServer: ""
  # The primary CNI's config file. Defaults to the first that is not a multus config.
  primaryConfFile: ""
  # For probes, on the node's loopback address.
  port: 9471
  # Lets the pod see the node's files and processes. Without it, `ferrule status`, `doctor` and
  # `uninstall` must be run on the node, and only later CNI calls finish a DEL that failed.
  hostPID: true
  # Plug and unplug networks when a running pod's annotation is edited. Needs hostPID, and the right to watch pods.
  hotPlug: false
  # Serve thick multus's socket in hostPaths.multusSocket, and let multus use the installer's connection to the API server.
  socket: false
  # The limit also covers `kubectl exec ... ferrule doctor`.
  resources:
    requests: {cpu: 5m, memory: 8Mi}
    limits: {memory: 64Mi}

devicePlugin:
  resourcePrefix: intel.com
  useCdi: false
  # Probes and /metrics are on the node's loopback address; set true to scrape from elsewhere.
  exposeMetrics: false
  port: 9472
  resources:
    requests: {cpu: 5m, memory: 12Mi}
    limits: {memory: 64Mi}

hostPaths:
  cniConf: /etc/cni/net.d
  cniBin: /opt/cni/bin
  # Where the primary CNI writes its config; defaults to cniConf. With a folder of its own here,
  # the runtime never sees that config, so no pod can start ahead of multus.
  primaryConf: ""
  kubelet: /var/lib/kubelet
  # The kubelet keeps this folder here, whatever its --root-dir.
  devicePlugins: /var/lib/kubelet/device-plugins
  multusState: /var/lib/cni/multus
  multusSocket: /run/multus
  cdi: /var/run/cdi
  # The CNI plugins and flanneld have these built in. Change one only where the container runtime
  # sees that folder under another path than the kubelet does.
  sriovState: /var/lib/cni/sriov
  deviceInfo: /var/run/k8s.cni.cncf.io/devinfo/dp
  whereaboutsState: /var/lib/cni/whereabouts
  flannelRun: /run/flannel
  xtablesLock: /run/xtables.lock

rbac:
  # From Kubernetes 1.30: a node's token may change only the network-status of that node's pods.
  admissionPolicy: true
  # Only `ferrule doctor` lists pods. Without this, give it a --kubeconfig for the checks that do.
  doctorListsPods: true

nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - operator: Exists
affinity: {}
podAnnotations: {}
priorityClassName: system-node-critical
maxUnavailable: 10%

uninstall:
  # Have `helm uninstall` hand each node back to its primary CNI.
  hook: true
  # Take secondary networks from running pods, where it would otherwise refuse.
  force: false

# Serve the 2018 `Network` objects (kubernetes.com/v1).
legacyNetworks: false

# Install flannel as the primary CNI. Nodes need a podCIDR, and the bridge and portmap plugins.
flannel:
  enabled: false
  image: flannel/flannel:v0.27.4
  pluginImage: flannel/flannel-cni-plugin:v1.8.0-flannel1
  network: 10.244.0.0/16
  ipv6Network: ""
  backend: vxlan
  args: [--ip-masq]
  resources:
    requests: {cpu: 100m, memory: 50Mi}
