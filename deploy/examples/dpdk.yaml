# VFs that are bound to vfio-pci, which a policy or the Ansible role can do, for pods/dpdk.yaml.
# A Mellanox VF is not bound to vfio-pci: see dpdk-mellanox.yaml.
pools:
  - resourceName: dpdk
    selectors:
      drivers: [vfio-pci]
networks:
  - name: dpdk
    pool: dpdk
    config:
      cniVersion: 1.0.0
      type: sriov
      vlan: 200
      spoofchk: "off"
      trust: "on"
