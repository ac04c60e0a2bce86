# Kernel VFs that the scheduler gives to claims, for pods/dra.yaml.
dra:
  enabled: true
pools:
  - resourceName: sriov
    allocator: dra
    claimDrivers: [vfio-pci]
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
