# Every value of the chart at 260c53d. Each word that starts with "pin" must reach the rendered objects.
image: {repository: pin-repository, tag: pin-tag, digest: "", pullPolicy: Always, pullSecrets: [pin-secret]}
pools: [{resourceName: pool, selectors: {pfNames: [pin-pf]}}]
networks: [{name: pin-network, namespace: default, pool: pool, config: {cniVersion: 1.0.0, type: pin-type}}]
multus: {logFile: /pin-log}
installer:
  apiServer: https://pin-server
  primaryConfFile: pin-primary.conf
  port: 1001
  resources: {requests: {cpu: 5m, memory: 8Mi}, limits: {memory: 64Mi}}
devicePlugin:
  resourcePrefix: pin-prefix.example
  useCdi: true
  exposeMetrics: true
  port: 1002
  resources: {requests: {cpu: 5m, memory: 12Mi}, limits: {memory: 64Mi}}
hostPaths:
  cniConf: /pin-conf
  cniBin: /pin-bin
  primaryConf: /pin-primary-conf
  kubelet: /pin-kubelet
  multusState: /pin-multus
  cdi: /pin-cdi
  sriovState: /pin-sriov
  deviceInfo: /pin-info
  flannelRun: /pin-flannel-run
  xtablesLock: /pin-xtables
nodeSelector: {pin-selector: "yes"}
tolerations: [{key: pin-taint, operator: Exists}]
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms: [{matchExpressions: [{key: pin-affinity, operator: Exists}]}]
podAnnotations: {pin-annotation: "yes"}
priorityClassName: pin-priority
maxUnavailable: 2
uninstall: {hook: true, force: true}
legacyNetworks: true
flannel:
  enabled: true
  image: pin-flannel:v1
  pluginImage: pin-plugin:v1
  network: 10.245.0.0/16
  ipv6Network: 2001:db8::/56
  backend: host-gw
  args: [pin-argument]
  resources: {requests: {cpu: 100m, memory: 50Mi}}
