# For `promtool test rules`. Each alert fires for the node or pool that ails, and not for the one beside it.
rule_files: [../chart/monitoring/rules.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'sriovdp_devices{node="a", resource="x/empty", state="healthy"}', values: 0x40}
      - {series: 'sriovdp_devices{node="a", resource="x/full", state="healthy"}', values: 0x40}
      - {series: 'sriovdp_devices{node="b", resource="x/full", state="healthy"}', values: 2x40}
      - {series: 'sriovdp_devices_free{node="a", resource="x/empty"}', values: 0x40}
      - {series: 'sriovdp_devices_free{node="b", resource="x/full"}', values: 0x40}
      - {series: 'sriovdp_devices{node="a", resource="x/full", state="unhealthy"}', values: 1x40}
      - {series: 'sriovdp_devices{node="b", resource="x/full", state="unhealthy"}', values: 0x40}
      - {series: 'ferrule_cni_calls_total{node="a", plugin="sriov", verb="ADD", result="error"}', values: 0+1x40}
      - {series: 'ferrule_cni_calls_total{node="b", plugin="sriov", verb="ADD", result="error"}', values: 0x28 1x12}
      - {series: 'sriovdp_policy{node="a", resource="x/full", pf="eth0", state="waiting"}', values: 1x40}
      - {series: 'sriovdp_policy{node="b", resource="x/full", pf="eth0", state="applied"}', values: 1x40}
      - {series: 'sriovdp_policy{node="b", resource="x/empty", pf="eth1", state="failed"}', values: 1x40}
      - {series: 'sriov_vf_rx_bytes{node="b", pciAddr="1", namespace="kube-system", pod="ferrule"}', values: 7x40}
      - {series: 'sriov_kubepoddevice{node="b", pciAddr="1", dev_type="x/full", namespace="n", pod="p", container="c"}', values: 1x40}
      - {series: 'sriov_kubepoddevice{node="b", pciAddr="1", dev_type="x/full", namespace="n", pod="p", container="d"}', values: 1x40}
      - {series: 'ferrule_whereabouts_addresses_used{node="a", pool="full"}', values: 10x40}
      - {series: 'ferrule_whereabouts_addresses{node="a", pool="full"}', values: 10x40}
      - {series: 'ferrule_whereabouts_addresses_used{node="a", pool="half"}', values: 5x40}
      - {series: 'ferrule_whereabouts_addresses{node="a", pool="half"}', values: 10x40}
    promql_expr_test:
      - eval_time: 1m
        expr: network:sriov_vf_rx_bytes
        exp_samples:
          - {labels: 'network:sriov_vf_rx_bytes{node="b", pciAddr="1", dev_type="x/full", namespace="n", pod="p"}', value: 7}
    alert_rule_test:
      - eval_time: 31m
        alertname: FerrulePoolEmpty
        exp_alerts:
          - exp_labels: {severity: warning, resource: x/empty}
            exp_annotations: {summary: "No node offers a healthy device of x/empty. Run `kubectl ferrule doctor`."}
      - eval_time: 31m
        alertname: FerrulePoolExhausted
        exp_alerts:
          - exp_labels: {severity: info, resource: x/full}
            exp_annotations: {summary: "Pods have all devices of x/full. `kubectl ferrule status` names them."}
      - eval_time: 31m
        alertname: FerruleVfUnhealthy
        exp_alerts:
          - exp_labels: {severity: warning, node: a, resource: x/full}
            exp_annotations: {summary: "x/full has an unhealthy device on a. The device plugin's log says why."}
      - eval_time: 31m
        alertname: FerruleAddsFailing
        exp_alerts:
          - exp_labels: {severity: warning, node: a, plugin: sriov}
            exp_annotations: {summary: "sriov keeps failing ADD on a. The pods' events say why."}
      - eval_time: 31m
        alertname: FerrulePolicyWaiting
        exp_alerts:
          - exp_labels: {severity: warning, node: a, resource: x/full, pf: eth0}
            exp_annotations: {summary: "The policy for x/full waits on a. `kubectl ferrule doctor` says for whom."}
      - eval_time: 31m
        alertname: FerrulePolicyFailed
        exp_alerts:
          - exp_labels: {severity: warning, node: b, resource: x/empty, pf: eth1}
            exp_annotations: {summary: "The policy for x/empty has failed on b. `kubectl ferrule doctor` says why."}
      - eval_time: 31m
        alertname: FerruleRangeFilling
        exp_alerts:
          - exp_labels: {severity: warning, pool: full}
            exp_annotations: {summary: "Over 90% of full is taken. `kubectl ferrule status --addresses` says by whom."}
