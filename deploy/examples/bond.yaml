# An active-backup bond of two VFs, one from each port. It needs bond-cni's `bond` on the nodes.
# Networks attach in the annotation's order, so the legs are net1 and net2.
#   metadata.annotations:
#     k8s.v1.cni.cncf.io/networks: '[{"name": "leg-a"}, {"name": "leg-b"}, {"name": "bond", "ips": ["203.0.113.5/24"]}]'
#   resources.limits: {intel.com/port_a: 1, intel.com/port_b: 1}
pools:
  - resourceName: port_a
    selectors: {pfNames: [ens1f0]}
  - resourceName: port_b
    selectors: {pfNames: [ens1f1]}
networks:
  - name: leg-a
    pool: port_a
    config: {cniVersion: 1.0.0, type: sriov, spoofchk: "off", trust: "on"}
  - name: leg-b
    pool: port_b
    config: {cniVersion: 1.0.0, type: sriov, spoofchk: "off", trust: "on"}
  - name: bond
    config:
      cniVersion: 1.0.0
      type: bond
      mode: active-backup
      failOverMac: 1
      miimon: "100"
      linksInContainer: true
      links: [{name: net1}, {name: net2}]
      capabilities: {ips: true}
      ipam: {type: static}
