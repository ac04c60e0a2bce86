---
- name: Start the DHCP daemon
  when: ferrule_dhcp_daemon | bool
  block:
    - name: Install the DHCP daemon's unit
      ansible.builtin.template:
        src: ferrule-dhcp.service.j2
        dest: /etc/systemd/system/ferrule-dhcp.service
        mode: "0644"
      register: ferrule_dhcp_unit

    # Never restarted: the daemon keeps its leases in memory, and would stop renewing them.
    - name: Run the DHCP daemon, now and at boot
      ansible.builtin.systemd:
        name: ferrule-dhcp.service
        enabled: true
        state: started
        daemon_reload: "{{ ferrule_dhcp_unit.changed }}"
