#!/usr/bin/env bash
# Writes the images of the programs under test to the nodes' /lab/scratch. Those of a release build are as they ship.
set -euo pipefail
cd "$(dirname "$0")/../../.."

[[ $(readlink dist/lab-bin) = */release ]] || export COMPRESS=no
deploy/image.sh dist/lab-bin "$LAB_RUN/share/scratch" amd64
