---
- name: Let iptables see bridged traffic
  ansible.builtin.import_tasks: bridge.yml

- name: Create and bind VFs
  ansible.builtin.import_tasks: vfs.yml

- name: Run the DHCP daemon
  ansible.builtin.import_tasks: dhcp.yml

- name: Install the chart
  ansible.builtin.import_tasks: cluster.yml
