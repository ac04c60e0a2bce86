# Kernel VFs on VLAN 100, for pods/kernel-vf.yaml.
# Each node takes addresses from its own slice of the subnet. Put your nodes' names in `nodes`.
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
        type: node-ranges
        subnet: 198.51.100.0/24
        nodes: [node1, node2]
        slices: 4
