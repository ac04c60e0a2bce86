---
- name: Read the installed release
  ansible.builtin.command:
    argv: "{{ ['helm', 'status', 'ferrule', '--output=json'] + ferrule_release.options }}"
  register: ferrule_present
  check_mode: false
  changed_when: false
  failed_when: "ferrule_present.rc != 0 and 'release: not found' not in ferrule_present.stderr"

# Helm makes a new revision even of an equal release, so compare first.
- name: Render the wanted release
  ansible.builtin.command:
    argv: "{{ ['helm', 'upgrade', 'ferrule', ferrule_chart, '--values=-', '--reset-values', '--dry-run', '--output=json'] + ferrule_release.options }}"
    stdin: "{{ ferrule_values | to_json }}"
  register: ferrule_wanted
  check_mode: false
  changed_when: false
  when: ferrule_present.rc == 0

- name: Install or upgrade the release
  ansible.builtin.command:
    argv: "{{ ['helm', 'upgrade', 'ferrule', ferrule_chart, '--values=-', '--reset-values', '--install', '--create-namespace'] + ferrule_release.options }}"
    stdin: "{{ ferrule_values | to_json }}"
  changed_when: true
  vars:
    present: "{{ ferrule_present.stdout | default('{}', true) | from_json }}"
    wanted: "{{ ferrule_wanted.stdout | default('{}', true) | from_json }}"
  when: >-
    ferrule_present.rc != 0 or present.info.status != 'deployed'
    or present.manifest != wanted.manifest or present.config | default({}) != wanted.config | default({})

- name: Note that the release is applied
  ansible.builtin.set_fact:
    ferrule_applied: "{{ ferrule_release }}"
  delegate_facts: true
