#!/usr/bin/env bash
# Builds this system's wheel and archive into dist/. It needs Rust, and a Python with pip.
set -euo pipefail
cd "$(dirname "$0")/.."

# The wheel's build leaves the command in cargo's folder.
python -m pip wheel --no-deps --wheel-dir dist .
name=qconform-$(rustc --print host-tuple)
built=${CARGO_TARGET_DIR:-target}/release/qconform
[ ! -f "$built.exe" ] || built=$built.exe

staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT
mkdir "$staging/$name"
cp "$built" README.md LICENSE-APACHE LICENSE-MIT reference/LICENSE-GGML "$staging/$name"
tar -czf "dist/$name.tar.gz" -C "$staging" "$name"
