#!/usr/bin/env bash
# Ends what tests left running. The agent marks their commands with LAB_WORK, which children inherit.
# This runs in a guest or in the lab's own PID namespace, so no other process is even visible.
grep -slz '^LAB_WORK=1$' /proc/[0-9]*/environ | while IFS=/ read -r _ _ pid _; do
    kill -KILL "$pid" 2>/dev/null
done
exit 0
