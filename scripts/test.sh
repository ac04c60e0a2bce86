#!/usr/bin/env bash
# Runs a set of tests and ends with their count. Usage: test.sh all|unit|lab|matrix|guest|slow|long|million|peers [NAME]
set -uo pipefail
set=$1 name=${2:-}
results=$(mktemp -d)
trap 'rm -r "$results"' EXIT
touch "$results/unit" "$results/lab"
status=0

# The whole workspace is always selected, so that its dependencies are built once.
cargo_test=(cargo test --locked --workspace --no-fail-fast)
[ "$set" != million ] || cargo_test=(cargo test --locked --release --package ferrule-sriov --test cards)
"${cargo_test[@]}" --no-run || exit

# Some unit tests make network namespaces of their own, which takes root.
as_root=()
[ "$(id -u)" = 0 ] || as_root=(--config 'target."cfg(unix)".runner = "sudo --preserve-env"')
case $set in
all | unit) "${cargo_test[@]}" "${as_root[@]}" ;;
million) "${cargo_test[@]}" "${as_root[@]}" -- --ignored "million::$name" ;;
esac | tee "$results/unit" || status=1

# The lab's tests are those marked as ignored. Some modules have make targets of their own.
elsewhere=(--skip slow:: --skip long:: --skip peers:: --skip matrix:: --skip million::)
targets=(--tests)
case $set in
all | lab) filter=("$name" "${elsewhere[@]}") ;;
# The main path, what restores a VF, the kills, and what only this setup can show.
matrix) filter=(matrix::the_main_path leaks:: every_option_ changes:: kills:: "matrix::${LAB_SETUP//[-.]/_}") ;;
# All that sriov and sriovdp can show on a node with no kubelet.
guest)
    targets=(--test sriov --test sriovdp --test path)
    filter=(changes:: kills:: leaks:: links:: options:: reclaim:: udev:: uplink:: "matrix::$LAB_SETUP")
    ;;
slow | long | peers)
    mapfile -t chosen < <("${cargo_test[@]}" --tests --quiet -- --ignored --list "$set::" |
        sed -n 's/: test$//p' | grep -F -- "$name")
    filter=(--nocapture --exact "${chosen[@]:-none}")
    ;;
esac
if [ "$set" != unit ] && [ "$set" != million ]; then
    dist/lab run "${cargo_test[@]}" "${targets[@]}" -- --ignored --test-threads=1 "${filter[@]}" |
        tee "$results/lab" || status=1
fi

count() {
    sed -nE "s/^test result:.* ([0-9]+) $2;.*/\1/p" "$results/$1" | awk '{ sum += $1 } END { print sum + 0 }'
}
passed=$(($(count unit passed) + $(count lab passed)))
failed=$(($(count unit failed) + $(count lab failed)))
skipped=0
if [[ $set = all || $set = unit ]]; then
    skipped=$(($(count unit ignored) - $(count lab passed) - $(count lab failed)))
    echo "The skipped tests need the lab or have targets of their own; \`make help\` lists them."
fi
echo "$passed passed, $failed failed, $skipped skipped"
[ "$status" = 0 ] && [ "$passed" != 0 ]
