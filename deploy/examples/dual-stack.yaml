# One IPv4 and one IPv6 address on a kernel VF, for pods/dual-stack.yaml. Put your nodes' names in `nodes`.
pools:
  - resourceName: sriov
    selectors:
      drivers: [iavf, ixgbevf, igbvf]
networks:
  - name: dual-stack
    pool: sriov
    config:
      cniVersion: 1.0.0
      type: sriov
      ipam:
        type: node-ranges
        ranges:
          - [{subnet: 203.0.113.0/24}]
          - [{subnet: "2001:db8:1::/64"}]
        nodes: [node1, node2]
        slices: 4
