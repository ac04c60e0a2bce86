#!/usr/bin/env bash
# Starts containerd and the kubelet, and keeps them across a reboot.
set -euo pipefail

systemctl enable --no-reload --quiet kubelet
systemctl start containerd kubelet
if [ ! -e /opt/lab/imported ]; then
    ctr --namespace k8s.io images import /opt/lab/busybox.tar
    touch /opt/lab/imported
fi
