# shellcheck shell=bash disable=SC2034
# No arm64 kubelet can be had, so these nodes join no cluster.
arch=arm64
kubernetes=
