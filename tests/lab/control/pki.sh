#!/usr/bin/env bash
# Makes one lab's keys, tokens and kubeconfigs in the folder $1.
set -euo pipefail
mkdir -p "$1"
cd "$1"

new_key=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes)
openssl req -x509 "${new_key[@]}" -days 30 -subj /CN=lab-ca -keyout ca.key -out ca.crt 2>/dev/null
openssl req -x509 "${new_key[@]}" -days 30 -subj /CN=lab -keyout server.key -out server.crt -CA ca.crt -CAkey ca.key \
    -addext basicConstraints=CA:FALSE \
    -addext subjectAltName=IP:192.0.2.1,IP:10.96.0.1,IP:127.0.0.1,DNS:control,DNS:api.lab.test,DNS:localhost 2>/dev/null
openssl ecparam -genkey -name prime256v1 -noout -out service-accounts.key
ssh-keygen -q -t ed25519 -N '' -C lab -f ssh

# Adds the user $2 of the group $3, and writes $1.kubeconfig for it.
user() {
    local token
    token=$(openssl rand -hex 16)
    echo "$token,$2,$2,$3" >>tokens.csv
    cat >"$1.kubeconfig" <<YAML
apiVersion: v1
kind: Config
current-context: lab
contexts: [{name: lab, context: {cluster: lab, user: lab}}]
clusters: [{name: lab, cluster: {server: "https://192.0.2.1", certificate-authority-data: "$(base64 -w0 ca.crt)"}}]
users: [{name: lab, user: {token: "$token"}}]
YAML
}
user admin admin system:masters
user node1 system:node:node1 system:nodes
user node2 system:node:node2 system:nodes
user multus multus lab
chmod 600 admin.kubeconfig
