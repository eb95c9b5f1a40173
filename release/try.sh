#!/usr/bin/env bash
# Runs the archive and the wheel in dist/ as a user would, outside the checkout. The arguments are
# those of a further `qconform run` for each, such as `--backend vulkan`.
set -euo pipefail
dist=$(cd "$(dirname "$0")/../dist" && pwd)
folder=$(mktemp -d)
trap 'cd /; rm -rf "$folder"' EXIT
cd "$folder"

tar -xzf - --strip-components=1 <"$dist"/qconform-"$(rustc --print host-tuple)".tar.gz
python -m venv venv
scripts=venv/bin
[ -d "$scripts" ] || scripts=venv/Scripts
"$scripts/python" -m pip install --quiet "$dist"/qconform-*.whl

# This needs no driver.
"$scripts/python" - <<'PYTHON'
import qconform

qconform.check(lambda src: src.view("float32"), scheme="f32", profile="quick").assert_passed()
PYTHON
for command in ./qconform "$scripts/qconform"; do
  "$command" --version
  [ $# = 0 ] || "$command" run "$@"
done
