# Addresses from a DHCP server on the wire, for pods/dhcp.yaml.
# Each node must run the reference plugins' `dhcp daemon`: set ferrule_dhcp_daemon in the Ansible role.
pools:
  - resourceName: sriov
    selectors:
      drivers: [iavf, ixgbevf, igbvf]
networks:
  - name: dhcp
    pool: sriov
    config:
      cniVersion: 1.0.0
      type: sriov
      ipam: {type: dhcp}
