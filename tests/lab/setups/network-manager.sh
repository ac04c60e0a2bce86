# shellcheck shell=bash disable=SC2034
# NetworkManager sees each VF appear and return.
extra_packages=(network-manager dbus)
extra_services=(NetworkManager.service)
