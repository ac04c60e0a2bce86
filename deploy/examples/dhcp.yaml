# Addresses from a DHCP server on the wire. Each node must run the reference plugins' `dhcp daemon`:
# set ferrule_dhcp_daemon in the Ansible role.
#   metadata.annotations: {k8s.v1.cni.cncf.io/networks: dhcp}
#   resources.limits: {intel.com/sriov: 1}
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
