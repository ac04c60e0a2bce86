---
# Also with no PF, so that a port which leaves the list gets no VFs at the next boot.
- name: Install the VF script, its list of ports and its unit
  ansible.builtin.copy:
    dest: "{{ item.dest }}"
    content: "{{ item.content }}"
    mode: "{{ item.mode | default('0644') }}"
  loop:
    - dest: /usr/local/sbin/ferrule-vfs
      content: "{{ lookup('ansible.builtin.file', 'ferrule-vfs.sh', rstrip=false) }}"
      mode: "0755"
    - dest: /etc/ferrule-vfs.conf
      content: "{{ lookup('ansible.builtin.template', 'ferrule-vfs.conf.j2') }}"
    - dest: /etc/systemd/system/ferrule-vfs.service
      content: "{{ lookup('ansible.builtin.file', 'ferrule-vfs.service', rstrip=false) }}"
  loop_control:
    label: "{{ item.dest }}"
  register: ferrule_vf_files

- name: Create and bind VFs at boot
  ansible.builtin.systemd:
    name: ferrule-vfs.service
    enabled: true
    daemon_reload: "{{ ferrule_vf_files.changed }}"

- name: Create and bind VFs now
  ansible.builtin.command: /usr/local/sbin/ferrule-vfs /etc/ferrule-vfs.conf
  register: ferrule_vfs
  changed_when: ferrule_vfs.stdout | length > 0
