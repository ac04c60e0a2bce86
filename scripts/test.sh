#!/usr/bin/env bash
# Runs a set of tests and ends with their count. Usage: test.sh all|lab|slow|long|peers [NAME]
set -uo pipefail
set=$1 name=${2:-}
results=$(mktemp -d)
trap 'rm -r "$results"' EXIT
touch "$results/unit" "$results/lab"
status=0

# The whole workspace is always selected, so that its dependencies are built once.
cargo_test=(cargo test --locked --workspace --no-fail-fast)
"${cargo_test[@]}" --no-run || exit

if [ "$set" = all ]; then
    # Some unit tests make network namespaces of their own, which takes root.
    as_root=()
    [ "$(id -u)" = 0 ] || as_root=(--config 'target."cfg(unix)".runner = "sudo --preserve-env"')
    "${cargo_test[@]}" "${as_root[@]}" | tee "$results/unit" || status=1
fi

# The lab's tests are those marked as ignored. The modules `slow`, `long` and `peers` have targets of their own.
case $set in
all | lab) filter=("$name" --skip slow:: --skip long:: --skip peers::) ;;
*)
    mapfile -t chosen < <("${cargo_test[@]}" --tests --quiet -- --ignored --list "$set::" |
        sed -n 's/: test$//p' | grep -F -- "$name")
    filter=(--nocapture --exact "${chosen[@]:-none}")
    ;;
esac
dist/lab run "${cargo_test[@]}" --tests -- --ignored --test-threads=1 "${filter[@]}" |
    tee "$results/lab" || status=1

count() {
    sed -nE "s/^test result:.* ([0-9]+) $2;.*/\1/p" "$results/$1" | awk '{ sum += $1 } END { print sum + 0 }'
}
passed=$(($(count unit passed) + $(count lab passed)))
failed=$(($(count unit failed) + $(count lab failed)))
skipped=0
if [ "$set" = all ]; then
    skipped=$(($(count unit ignored) - $(count lab passed) - $(count lab failed)))
    echo "The skipped tests belong to make test-slow, make soak and make test-peers."
fi
echo "$passed passed, $failed failed, $skipped skipped"
[ "$status" = 0 ] && [ "$passed" != 0 ]
