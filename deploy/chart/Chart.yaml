apiVersion: v2
name: ferrule
description: SR-IOV networks for pods, with multus, the sriov CNI plugin and its device plugin
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.26.0-0"
keywords: [cni, sriov, multus, dpdk]
