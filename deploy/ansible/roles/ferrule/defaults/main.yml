---
# Each is described in meta/argument_specs.yml.
ferrule_pfs: []
ferrule_dhcp_daemon: false
ferrule_cni_bin_dir: /opt/cni/bin

ferrule_install: true
ferrule_values: {}
ferrule_namespace: kube-system
ferrule_chart: "{{ role_path }}/../../../chart"
ferrule_kubeconfig: ""
