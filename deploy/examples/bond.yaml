# An active-backup bond of two VFs, one from each port. Put your ports' names in `pfNames`.
# The network `bond` needs the `bond` plugin on each node. Ferrule does not ship it: it comes from
# github.com/k8snetworkplumbingwg/bond-cni. pods/bond.yaml uses it, and pods/bond-in-pod.yaml does without.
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
