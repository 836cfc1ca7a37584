#!/usr/bin/env bash
# Builds the image for this machine's architecture as an OCI archive, and prints the archive's path.
# Usage: deploy/image/build.sh [FOLDER]. FOLDER defaults to target/dist.
# PROGRAM names an evictwise to pack in place of a new build.
set -euo pipefail

image=$(cd "$(dirname "$0")" && pwd)
out=${1:-$(cd "$image/../.." && pwd)/target/dist}
mkdir -p "$out"
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

if [[ -z ${PROGRAM:-} ]]; then
  "$image/../compile.sh" "$stage"
  PROGRAM=$stage/bin/evictwise
fi
version=$("$PROGRAM" --version)
version=${version##* }

"$image/files.sh" "$PROGRAM" "$stage/root"
# Cmd and not Entrypoint, so that `docker run IMAGE descheduler` works too.
"$image/pack.sh" "$stage/root" "localhost/evictwise:$version" \
  '{"User":"65532:65532","Env":["PATH=/bin"],"Cmd":["/bin/evictwise","--help"]}' >"$stage/image.tar"

archive=$out/evictwise-$version-$(uname -m).oci.tar
mv "$stage/image.tar" "$archive"
echo "$archive"
