apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
# Only the lab's own network namespace can reach a node.
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
tlsCertFile: /lab/pki/server.crt
tlsPrivateKeyFile: /lab/pki/server.key
# The rest spares the emulated processor work that no test looks at.
cgroupsPerQOS: false
enforceNodeAllocatable: []
makeIPTablesUtilChains: false
localStorageCapacityIsolation: false
evictionHard: {memory.available: "0%"}
imageGCHighThresholdPercent: 100
volumeStatsAggPeriod: -1s
nodeStatusUpdateFrequency: 2s
