#!/usr/bin/env bash
# Builds programs for the lab while it fills the lab's cache. Usage: prepare-lab.sh PROFILE PROGRAM...
set -euo pipefail

scripts/packages.sh build image lab
# A background job would ignore Ctrl-C.
env --default-signal=INT tests/lab/provision/provision.sh "$FERRULE_CACHE" &
fetch=$!
status=0
scripts/build.sh "$1" "$(uname -m)" "${@:2}" || status=$?
wait $fetch
exit $status
