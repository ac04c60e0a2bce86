# policies.yaml, with one VF moved to vfio-pci for pods/dpdk.yaml.
policies:
  - resourceName: sriov
    nicSelector:
      pfNames: ["pf0#0-5", pf1]
    numVfs: 7
  - resourceName: dpdk
    nicSelector:
      pfNames: ["pf0#6"]
    numVfs: 7
    deviceType: vfio-pci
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
  - name: dpdk
    pool: dpdk
    config:
      cniVersion: 1.0.0
      type: sriov
      vlan: 200
      spoofchk: "off"
      trust: "on"
