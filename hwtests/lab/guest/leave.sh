#!/usr/bin/env bash
# Stops the kubelet and containerd on a node that has no pods.
set -euo pipefail

systemctl disable --no-reload --quiet kubelet
systemctl stop kubelet containerd
