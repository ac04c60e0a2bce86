# Kernel VFs on VLAN 100. Each node takes addresses from its own slice of the subnet.
# A pod asks for them with
#   metadata.annotations: {k8s.v1.cni.cncf.io/networks: vlan100}
#   resources.limits: {intel.com/sriov: 1}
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
