# VFs bound to vfio-pci, which the Ansible role can do. The pod gets /dev/vfio/N and no netdev,
# and finds its VF in the variable PCIDEVICE_INTEL_COM_DPDK.
#   metadata.annotations: {k8s.v1.cni.cncf.io/networks: dpdk}
#   resources.limits: {intel.com/dpdk: 1}     # and the hugepages that the application needs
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
