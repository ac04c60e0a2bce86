---
# run_once takes whichever host comes first, and again in each batch of a serial play. So the
# hosts must agree on the release, and the fact that it is applied is kept with localhost.
- name: Note the release that this host asks for
  ansible.builtin.set_fact:
    ferrule_release:
      install: "{{ ferrule_install | bool }}"
      chart_values: "{{ ferrule_values }}"
      chart: "{{ ferrule_chart }}"
      options: "{{ ['--namespace', ferrule_namespace] + (['--kubeconfig', ferrule_kubeconfig] if ferrule_kubeconfig else []) }}"

- name: Check that all hosts ask for the same release
  ansible.builtin.assert:
    that: >-
      ansible_play_hosts_all | map('extract', hostvars) | selectattr('ferrule_release', 'defined')
      | rejectattr('ferrule_release', 'equalto', ferrule_release) | list | length == 0
    fail_msg: The hosts differ in ferrule_values, or in another setting of the release; set these for the whole group.
    quiet: true

- name: Apply the release  # noqa: run-once[task]
  ansible.builtin.include_tasks:
    file: release.yml
    apply:
      delegate_to: localhost
      become: false
      run_once: true
  run_once: true
  when:
    - ferrule_install | bool
    - hostvars['localhost'].ferrule_applied | default({}) != ferrule_release
