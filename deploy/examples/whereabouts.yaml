# One range for the whole cluster, with no list of nodes, for pods/kernel-vf.yaml.
whereabouts:
  enabled: true
pools:
  - resourceName: sriov
    selectors:
      drivers: [iavf, ixgbevf, igbvf]
networks:
  - name: vlan100
    pool: sriov
    config:
      cniVersion: 1.0.0
      type: sriov
      vlan: 100
      ipam:
        type: whereabouts
        range: 198.51.100.0/24
        gateway: 198.51.100.1
        sticky_addresses: true # a StatefulSet's pod keeps its address
