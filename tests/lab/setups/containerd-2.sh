# shellcheck shell=bash disable=SC2034
# Debian testing, for containerd 2, which sends STATUS, and reference plugins that speak CNI 1.1.
suite=testing
oci_runtime=runc
# Testing's index expires in a week, and a mirror may be a snapshot. Its signature is still checked.
bootstrap_options=('--aptopt=Acquire::Check-Valid-Until "false"')
