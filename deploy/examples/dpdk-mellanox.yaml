# DPDK on Mellanox (NVIDIA ConnectX) VFs, for pods/dpdk-mellanox.yaml.
# These VFs stay on mlx5_core: DPDK reaches them through their RDMA devices, not through vfio.
pools:
  - resourceName: mlx_dpdk
    selectors:
      vendors: ["15b3"]
      drivers: [mlx5_core]
      isRdma: true
networks:
  - name: dpdk-mellanox
    pool: mlx_dpdk
    config:
      cniVersion: 1.0.0
      type: sriov
      vlan: 200
      spoofchk: "off"
      trust: "on"
