#!/usr/bin/env bash
# Runs the matrix's tests on each of the lab's other setups, or on $1, and ends with a line for each.
set -uo pipefail
log=$(mktemp)
trap 'rm "$log"' EXIT
programs=$(readlink dist/lab-bin)
summary=() status=0

for file in tests/lab/setups/${1:-*}.sh; do
    LAB_SETUP=$(basename "$file" .sh)
    export LAB_SETUP
    [ "$LAB_SETUP" != default ] || continue
    echo "==== $LAB_SETUP"
    if [ "$LAB_SETUP" = arm64 ]; then
        scripts/build.sh release aarch64 sriov sriovdp ferrule hwtests lab && scripts/test.sh guest
    else
        scripts/test.sh matrix
    fi | tee "$log" || status=1
    ln -sfn "$programs" dist/lab-bin
    summary+=("$LAB_SETUP: $(tail -n 1 "$log")")
done
printf '%s\n' "${summary[@]}"
exit $status
