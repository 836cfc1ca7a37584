#!/usr/bin/env bash
# Lays out the image's files, for both build.sh and the Dockerfile.
# Usage: deploy/image/files.sh PROGRAM ROOT. PROGRAM is an evictwise that was built on this machine.
set -euo pipefail
export LC_ALL=C
umask 022

usage="usage: $0 PROGRAM ROOT"
program=${1:?$usage} root=${2:?$usage}

install -D "$program" "$root/bin/evictwise"
# Called by this name, it is the descheduler.
ln -sf evictwise "$root/bin/descheduler"

ldd "$program" | sed -n 's|.*[[:space:]]\(/.*\) (0x.*|\1|p' | while read -r library; do
  install -D "$library" "$root$library"
done

# Not this machine's own bundle, which also holds any private authority that it trusts.
mkdir -p "$root/etc/ssl/certs"
awk 1 /usr/share/ca-certificates/mozilla/*.crt >"$root/etc/ssl/certs/ca-certificates.crt"
echo 'hosts: files dns' >"$root/etc/nsswitch.conf"
