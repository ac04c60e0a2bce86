---
argument_specs:
  main:
    short_description: Prepares nodes for SR-IOV and installs Ferrule's chart
    options:
      ferrule_pfs:
        description: The node's SR-IOV ports.
        type: list
        elements: dict
        options:
          name:
            description: The PF's interface name or full PCI address.
            type: str
            required: true
          vfs:
            description: How many VFs it has.
            type: int
            required: true
          drivers:
            description: >-
              For each driver, the numbers of the VFs to bind to it. A VF that leaves the list gets its
              default driver back. Those that the role never bound are left alone.
            type: dict
      ferrule_dhcp_daemon:
        description: Run the reference plugins' DHCP daemon, which the dhcp IPAM type needs.
        type: bool
      ferrule_cni_bin_dir:
        description: The node's folder with the dhcp plugin.
        type: path
      ferrule_install:
        description: Install the chart, with helm on the machine that runs Ansible.
        type: bool
      ferrule_values:
        description: The chart's values. All hosts must agree on them.
        type: dict
      ferrule_namespace:
        description: The release's namespace.
        type: str
      ferrule_chart:
        description: The chart, as helm names it.
        type: str
      ferrule_kubeconfig:
        description: The kubeconfig on the machine that runs Ansible, if not helm's default.
        type: str
