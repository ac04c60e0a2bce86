---
- name: Prepare the nodes and install Ferrule
  hosts: all
  become: true
  gather_facts: false
  roles:
    - ferrule
