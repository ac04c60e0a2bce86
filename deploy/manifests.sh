#!/usr/bin/env bash
# Generates the plain manifests from the chart, into the folder $1 (default: manifests, beside this script).
# Further arguments go to `helm template`, such as --values FILE or --set image.repository=NAME.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
out=${1:-$here/manifests}
options=("${@:2}")
pools='[{"resourceName": "sriov", "selectors": {"drivers": ["iavf", "ixgbevf", "igbvf"]}}]'
[ ${#options[@]} -gt 0 ] || options=(--set-json "pools=$pools")

# render FILE HELM_ARGUMENT...
render() {
    local text
    text=$(helm template ferrule "$here/chart" --namespace kube-system --kube-version 1.34.0 "${options[@]}" "${@:2}")
    {
        echo "# Generated from the chart by deploy/manifests.sh."
        # Helm's annotations go, and with them the key that would be left empty.
        sed -e '/^# Source: /d' -e '/^  annotations:$/ { N; /helm.sh\/hook/d }' -e '/helm.sh\/hook/d' <<<"$text"
    } >"$out/$1"
}

mkdir -p "$out"
render ferrule.yaml --include-crds --no-hooks --set rbac.admissionPolicy=false
render admission.yaml --set rbac.admissionPolicy=true --show-only templates/admission.yaml
render flannel.yaml --set flannel.enabled=true --show-only templates/flannel.yaml
render uninstall.yaml --show-only templates/uninstall.yaml
