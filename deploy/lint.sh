#!/usr/bin/env bash
# Lints the chart with each example, tests its alerts, checks that the manifests are current, and lints the Ansible role.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")"

fail() {
    echo "deploy: $*" >&2
    exit 1
}

lint() { helm lint chart --strict --quiet --kube-version 1.34.0 "$@"; }
lint --set flannel.enabled=true,legacyNetworks=true,installer.hotPlug=true,installer.socket=true
lint --values examples/kernel-vf.yaml --set rbac=null,installer.hostPID=false,hostPaths.devicePlugins=null,'pools[0].selectors.Vendors=8086,pools[0].selectors.other=false'
lint --values examples/policies.yaml --set injector=null,metrics=null,whereabouts=null
lint --values examples/whereabouts.yaml --set metrics.podMonitor=true,metrics.rules=true,metrics.dashboard=true,metrics.labels.release=a
for example in examples/*.yaml; do lint --values "$example"; done
for wrong in hostPath.cniBin=/bin hostPaths.cniBin=bin flannel.image=flannel:latest 'networks[0].pool=none' \
    'networks[0].pool=null' 'networks[0].config.vlan=5000' 'networks[0].config.ipam.type=sriov' multus.apiTimeout=0 \
    'pools[0].selectors.pfName=eth0' 'pools[0].selectors.vendors={32902}' \
    'pools[0].allocator=dra' installer.hotPlug=true,installer.hostPID=false injector.enabled=true 'policies[0].resourceName=a,policies[0].numVfs=1,policies[0].nicSelector.vendor=8086' \
    'pools[1].resourceName=sriov,pools[1].resourcePrefix=other.example,pools[1].selectors.vendors=15b3'; do
    ! helm template chart --kube-version 1.34.0 --values examples/kernel-vf.yaml --set "$wrong" >/dev/null 2>&1 || fail "the chart accepts $wrong"
done

version=$(sed -n 's/^version = "\(.*\)"/\1/p' ../Cargo.toml)
grep -qx "appVersion: $version" chart/Chart.yaml || fail "the chart's appVersion is not $version"

fresh=$(mktemp -d)
trap 'rm -rf "$fresh"' EXIT
./manifests.sh "$fresh"
diff -ru manifests "$fresh" || fail "the manifests are stale; run deploy/manifests.sh"

promtool test rules tests/rules.yaml >/dev/null
# The dashboard's queries must parse too.
jq '{groups: [{name: "dashboard", rules: [.panels[] | {record: "panel\(.id)", expr: .targets[].expr}]}]}' \
    chart/monitoring/dashboard.json >"$fresh/dashboard.yaml"
promtool check rules "$fresh/dashboard.yaml" >/dev/null

cd ansible
XDG_CACHE_HOME=$fresh LC_ALL=C.UTF-8 ansible-lint --offline --strict --profile production -q site.yml roles/ferrule </dev/null
