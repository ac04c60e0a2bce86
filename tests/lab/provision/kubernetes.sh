#!/usr/bin/env bash
# Kubernetes and Helm: from PATH, else from conda-forge, else from their makers' releases.
out=$1
# shellcheck source=tests/lab/setup.sh
. "$3/../setup.sh"
kubernetes_version=${kubernetes:-$usual_kubernetes}
helm_version=3.19.0
programs=(kube-apiserver kube-controller-manager kube-scheduler kubelet kubectl helm)

# Downloads $1 to $2, and checks it against the SHA-256 published at $3.
download() {
    curl --fail --location --retry 3 --output "$2" "$1"
    echo "$(curl --fail --location --retry 3 "$3" | cut -d' ' -f1)  $2" | sha256sum --check
}

copy_from() {
    for program in "${programs[@]}"; do
        cp -L "$(PATH=$1 type -P "$program")" "$out/bin/"
    done
}

mkdir "$out/bin"
# Whatever PATH has will do, unless a setup asks for a version.
if [ "$kubernetes_part" = kubernetes ] && type -P "${programs[@]}"; then
    copy_from "$PATH"
elif type -P micromamba; then
    micromamba create --yes --root-prefix "$out/mamba" --prefix "$out/mamba/env" \
        --override-channels --channel conda-forge \
        kubernetes-{server,node,client}="$kubernetes_version" kubernetes-helm="$helm_version"
    copy_from "$out/mamba/env/bin"
    rm -rf "$out/mamba"
else
    for program in "${programs[@]}"; do
        [ "$program" != helm ] || continue
        url=https://dl.k8s.io/release/v$kubernetes_version/bin/linux/amd64/$program
        download "$url" "$out/bin/$program" "$url.sha256"
    done
    url=https://get.helm.sh/helm-v$helm_version-linux-amd64.tar.gz
    download "$url" "$out/helm.tar.gz" "$url.sha256sum"
    tar -xzf "$out/helm.tar.gz" -C "$out/bin" --strip-components=1 linux-amd64/helm
fi
chmod 755 "$out"/bin/*
"$out/bin/kubelet" --version
