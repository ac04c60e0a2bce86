#!/usr/bin/env bash
# Deletes what tests made in the cluster. Namespaces stay, empty: deleting one takes seconds.
set -euo pipefail

now=(--all-namespaces --wait=false)
kubectl delete daemonsets,statefulsets,secrets,events --all "${now[@]}"
kubectl delete leases,roles,rolebindings --selector app.kubernetes.io/part-of=ferrule "${now[@]}"
kubectl --namespace kube-system delete lease whereabouts --ignore-not-found
kubectl delete pods --all --force --grace-period=0 "${now[@]}"
kubectl delete configmaps "${now[@]}" \
    --field-selector metadata.name!=kube-root-ca.crt,metadata.name!=extension-apiserver-authentication,metadata.name!=kube-apiserver-legacy-service-account-token-tracking
kubectl delete serviceaccounts --field-selector metadata.name!=default "${now[@]}"
kubectl delete clusterroles,clusterrolebindings --selector '!kubernetes.io/bootstrapping'
kubectl delete flowschemas,prioritylevelconfigurations --selector app.kubernetes.io/part-of=ferrule
# Kubernetes 1.29 has none of these. A claim goes once the control plane has seen its pods go.
kinds=$(kubectl api-resources --api-group resource.k8s.io --output name | paste -sd,)
[ -z "$kinds" ] || kubectl delete "$kinds" --all "${now[@]}"
kubectl get nodes --output name | xargs --no-run-if-empty kubectl uncordon
# Kubernetes 1.29 has none of these.
policies=$(kubectl api-resources --api-group admissionregistration.k8s.io --output name | sed -n /admissionpolic/p | paste -sd,)
[ -z "$policies" ] || kubectl delete "$policies" --all
for kind in $(kubectl get customresourcedefinitions --output jsonpath='{.items[*].metadata.name}'); do
    kubectl delete "$kind" --all "${now[@]}"
done
