---
galaxy_info:
  namespace: ferrule
  role_name: ferrule
  author: The Ferrule project
  description: Prepares nodes for SR-IOV and installs Ferrule's chart
  license: Apache-2.0
  min_ansible_version: "2.14"
  platforms:
    - name: Debian
      versions: [all]
dependencies: []
