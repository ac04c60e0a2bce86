---
- name: Load br_netfilter and set its sysctls at boot
  ansible.builtin.copy:
    dest: "{{ item.dest }}"
    content: "{{ item.content }}"
    mode: "0644"
  loop:
    - dest: /etc/modules-load.d/ferrule.conf
      content: |
        br_netfilter
    - dest: /etc/sysctl.d/90-ferrule.conf
      content: |
        net.bridge.bridge-nf-call-arptables = 1
        net.bridge.bridge-nf-call-ip6tables = 1
        net.bridge.bridge-nf-call-iptables = 1
  loop_control:
    label: "{{ item.dest }}"

# The folder is there from the start where br_netfilter is built into the kernel.
- name: Load br_netfilter and set its sysctls now
  ansible.builtin.shell: |
    set -e
    [ -d /proc/sys/net/bridge ] || { modprobe br_netfilter; echo loaded; }
    for setting in /proc/sys/net/bridge/bridge-nf-call-*; do
        [ "$(cat "$setting")" = 1 ] || { echo 1 >"$setting"; echo "$setting"; }
    done
  register: ferrule_bridge
  changed_when: ferrule_bridge.stdout | length > 0
