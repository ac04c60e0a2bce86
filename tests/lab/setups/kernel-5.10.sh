# shellcheck shell=bash disable=SC2034
# Debian 11's kernel, the oldest that can be had.
kernel_suite=bullseye
