# shellcheck shell=bash disable=SC2034
# What the lab's nodes run. LAB_SETUP names another file here, whose values replace these.
arch=amd64
suite=trixie
# The Debian release to take the kernel from, if not $suite.
kernel_suite=
# Empty for nodes with no kubelet and no runtime.
kubernetes=1.34.3
# runc copies itself for each container, and the emulator must then translate it anew.
oci_runtime=crun
bootstrap_options=()
extra_packages=()
extra_services=()
