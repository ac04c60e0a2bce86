# shellcheck shell=bash disable=SC2034
# Reads the setup that $LAB_SETUP names, and names its folders in the cache. Sourced.
setups=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/setups
setup=${LAB_SETUP:-default}
if [[ $setup == */* || ! -f $setups/$setup.sh ]]; then
    echo "lab: there is no setup '$setup'; LAB_SETUP takes one of: $(basename -s .sh "$setups"/* | xargs)" >&2
    exit 2
fi
# shellcheck source=tests/lab/setups/default.sh
. "$setups/default.sh"
usual_kubernetes=$kubernetes
# shellcheck source=/dev/null
. "$setups/$setup.sh"

tools_part=tools kubernetes_part=kubernetes guest_part=guest
[ "$arch" = amd64 ] || tools_part+=-$arch
[ "${kubernetes:-$usual_kubernetes}" = "$usual_kubernetes" ] || kubernetes_part+=-$kubernetes
[ "$setup" = default ] || guest_part+=-$setup
