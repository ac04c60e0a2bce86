# From ports with no VFs to kernel VFs on VLAN 100, for pods/kernel-vf.yaml.
# Put in your own ports' names, and your nodes' names in `nodes`.
policies:
  - resourceName: sriov
    nicSelector:
      pfNames: [pf0, pf1]
    numVfs: 7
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
