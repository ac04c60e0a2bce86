#!/usr/bin/env bash
# Stops the kubelet and containerd on a node that has no pods.
set -euo pipefail

systemctl disable --no-reload --quiet kubelet
systemctl stop kubelet containerd
# It may still name the last pod, whose VF a device plugin would then withhold.
rm -f /var/lib/kubelet/device-plugins/kubelet_internal_checkpoint
