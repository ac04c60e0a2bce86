groups:
  - name: ferrule
    rules:
      - alert: FerrulePoolEmpty
        expr: sum by (resource) (sriovdp_devices{state="healthy"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "No node offers a healthy device of {{ $labels.resource }}. Run `kubectl ferrule doctor`."
      - alert: FerrulePoolExhausted
        expr: sum by (resource) (sriovdp_devices_free) == 0 and sum by (resource) (sriovdp_devices{state="healthy"}) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "Pods have all devices of {{ $labels.resource }}. `kubectl ferrule status` names them."
      - alert: FerruleVfUnhealthy
        expr: sum by (node, resource) (sriovdp_devices{state="unhealthy"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.resource }} has an unhealthy device on {{ $labels.node }}. The device plugin's log says why."
      - alert: FerruleAddsFailing
        expr: sum by (node, plugin) (increase(ferrule_cni_calls_total{verb="ADD", result="error"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.plugin }} keeps failing ADD on {{ $labels.node }}. The pods' events say why."
      - alert: FerrulePolicyWaiting
        expr: max by (node, resource, pf) (sriovdp_policy{state=~"waiting|changing"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The policy for {{ $labels.resource }} waits on {{ $labels.node }}. `kubectl ferrule doctor` says for whom."
      - alert: FerrulePolicyFailed
        expr: max by (node, resource, pf) (sriovdp_policy{state="failed"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The policy for {{ $labels.resource }} has failed on {{ $labels.node }}. `kubectl ferrule doctor` says why."
      - alert: FerruleRangeFilling
        expr: max by (pool) (max_over_time(ferrule_whereabouts_addresses_used[5m]) / max_over_time(ferrule_whereabouts_addresses[5m])) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 90% of {{ $labels.pool }} is taken. `kubectl ferrule status --addresses` says by whom."
  # Each VF's counters with its pod, under the names that sriov-network-operator gives them.
  - name: ferrule-pods
    rules:
      # Two containers of a pod can have the same VF.
      - record: ferrule:vf_pod
        expr: topk by (node, pciAddr) (1, max by (node, pciAddr, namespace, pod, dev_type) (sriov_kubepoddevice))
      - record: network:sriov_vf_rx_bytes
        expr: sriov_vf_rx_bytes * on (node, pciAddr) group_left (namespace, pod, dev_type) ferrule:vf_pod
      - record: network:sriov_vf_tx_bytes
        expr: sriov_vf_tx_bytes * on (node, pciAddr) group_left (namespace, pod, dev_type) ferrule:vf_pod
      - record: network:sriov_vf_rx_packets
        expr: sriov_vf_rx_packets * on (node, pciAddr) group_left (namespace, pod, dev_type) ferrule:vf_pod
      - record: network:sriov_vf_tx_packets
        expr: sriov_vf_tx_packets * on (node, pciAddr) group_left (namespace, pod, dev_type) ferrule:vf_pod
      - record: network:sriov_vf_rx_dropped
        expr: sriov_vf_rx_dropped * on (node, pciAddr) group_left (namespace, pod, dev_type) ferrule:vf_pod
      - record: network:sriov_vf_tx_dropped
        expr: sriov_vf_tx_dropped * on (node, pciAddr) group_left (namespace, pod, dev_type) ferrule:vf_pod
      - record: network:sriov_vf_rx_broadcast
        expr: sriov_vf_rx_broadcast * on (node, pciAddr) group_left (namespace, pod, dev_type) ferrule:vf_pod
      - record: network:sriov_vf_rx_multicast
        expr: sriov_vf_rx_multicast * on (node, pciAddr) group_left (namespace, pod, dev_type) ferrule:vf_pod
