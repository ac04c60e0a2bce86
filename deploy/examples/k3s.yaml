# k3s with its own flannel. This binary folder, unlike data/current/bin, outlives an upgrade.
hostPaths:
  cniConf: /var/lib/rancher/k3s/agent/etc/cni/net.d
  cniBin: /var/lib/rancher/k3s/data/cni
