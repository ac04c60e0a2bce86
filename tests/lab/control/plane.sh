#!/usr/bin/env bash
# Starts whichever of etcd, the API server, the scheduler and the controller manager is not running.
# Each has its PID in /run/lab/NAME.pid.
set -euo pipefail
pki=$LAB_RUN/share/pki

daemon() {
    ! kill -0 "$(cat "/run/lab/$1.pid" 2>/dev/null)" 2>/dev/null || return 0
    env -u LAB_WORK setsid "$@" </dev/null >>"$LAB_RUN/logs/$1.log" 2>&1 &
    echo $! >"/run/lab/$1.pid"
}

daemon etcd --data-dir /run/lab/etcd --unsafe-no-fsync --log-level warn \
    --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379 \
    --listen-peer-urls http://127.0.0.1:2380
# A test may ask for one more feature gate.
asked=()
[ ! -e "$LAB_RUN/gate" ] || asked=(--feature-gates "$(<"$LAB_RUN/gate")=true")
gates=()
if [[ $(kube-apiserver --version) =~ v1\.3[45]\. ]]; then
    gates=(--feature-gates MutatingAdmissionPolicy=true --runtime-config admissionregistration.k8s.io/v1beta1=true)
fi
daemon kube-apiserver "${gates[@]}" "${asked[@]}" --etcd-servers http://127.0.0.1:2379 --advertise-address 192.0.2.1 --secure-port 443 \
    --service-cluster-ip-range 10.96.0.0/24 --allow-privileged --authorization-mode Node,RBAC \
    --tls-cert-file "$pki/server.crt" --tls-private-key-file "$pki/server.key" --token-auth-file "$pki/tokens.csv" \
    --service-account-issuer https://kubernetes.default.svc --service-account-extend-token-expiration=false \
    --service-account-key-file "$pki/service-accounts.key" --service-account-signing-key-file "$pki/service-accounts.key" \
    --kubelet-preferred-address-types InternalIP

# The caller's time limit bounds this wait.
until kubectl get --raw /readyz >/dev/null 2>&1; do sleep 0.3; done

daemon kube-scheduler "${asked[@]}" --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
daemon kube-controller-manager "${asked[@]}" --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 \
    --root-ca-file "$pki/ca.crt" --service-account-private-key-file "$pki/service-accounts.key" \
    --node-monitor-period 1s --node-monitor-grace-period 5m
until kubectl get serviceaccount/default configmap/kube-root-ca.crt >/dev/null 2>&1; do sleep 0.3; done
