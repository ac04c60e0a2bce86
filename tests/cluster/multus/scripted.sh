#!/usr/bin/env bash
# A CNI plugin that logs each call to ../calls and attaches nothing.
# The file ../on.VERB.IFNAME, if there is one, is run first and may end the call.
work=${0%/*}/..
IFS= read -r -d '' config
printf '{"verb":"%s","type":"%s","container":"%s","ifname":"%s","netns":"%s","args":"%s","config":%s}\n' \
    "$CNI_COMMAND" "${0##*/}" "$CNI_CONTAINERID" "$CNI_IFNAME" "$CNI_NETNS" "$CNI_ARGS" "${config//$'\n'/}" >>"$work/calls"

fail() {
    printf '{"code":%s,"msg":"%s"}\n' "$1" "$2"
    exit 1
}
hook=$work/on.$CNI_COMMAND.$CNI_IFNAME
# shellcheck source=/dev/null
[ ! -e "$hook" ] || . "$hook"

[ "$CNI_COMMAND" != ADD ] ||
    printf '{"cniVersion":"1.0.0","interfaces":[{"name":"%s","sandbox":"%s"}],"ips":[{"address":"198.51.100.1%s/24","interface":0}]}\n' \
        "$CNI_IFNAME" "$CNI_NETNS" "${CNI_IFNAME: -1}"
