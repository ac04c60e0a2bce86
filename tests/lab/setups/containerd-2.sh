# shellcheck shell=bash disable=SC2034
# Debian testing, for containerd 2, which sends STATUS, and reference plugins that speak CNI 1.1.
suite=testing
oci_runtime=runc
