#!/usr/bin/env bash
# Builds evictwise as it is distributed, into FOLDER/bin.
# Usage: deploy/compile.sh FOLDER
set -euo pipefail

mkdir -p "${1:?usage: $0 FOLDER}"
out=$(cd "$1" && pwd)
cd "$(dirname "$0")/.."

# The dependencies' paths end up in the program, and would differ from machine to machine.
export CARGO_ENCODED_RUSTFLAGS="--remap-path-prefix=${CARGO_HOME:-$HOME/.cargo}=/cargo"
cargo install --locked --no-track --force --profile dist --path . --bin evictwise --root "$out"
