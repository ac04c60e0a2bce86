# shellcheck shell=bash disable=SC2034
# The oldest Kubernetes that can be had.
kubernetes=1.29.4
