#!/usr/bin/env bash
# The main step of action.yml. Inputs arrive as variables, and are only ever passed as arguments.
set -euo pipefail

qconform=$RUNNER_TEMP/qconform/bin/qconform
junit=$INPUT_OUT/junit.xml

refuse() {
  echo "::error::$1"
  # A report of nothing fails, and so replaces an earlier pass, but no file of the user's.
  [ ! -e "$junit" ] || "$qconform" report "--junit=$junit" 2>/dev/null || true
  exit 2
}

case "$INPUT_COMMAND" in
  run | report) ;;
  *) refuse "the input 'command' must be 'run' or 'report'" ;;
esac

paths=()
while IFS= read -r path; do
  [ -z "$path" ] || paths+=("$path")
done <<<"${INPUT_PATHS//$'\r'/}"
# Without a path qconform would check its own kernels, and pass.
[ ${#paths[@]} != 0 ] || [ -n "${INPUT_GGML:-}" ] || refuse "the input 'paths' is empty, and there is no 'ggml'"

summary=$(mktemp)
trap 'rm -f "$summary"' EXIT
flags=("--out=$INPUT_OUT" "--junit=$junit" "--summary=$summary")
[ -z "${INPUT_GGML:-}" ] || flags+=("--ggml=$INPUT_GGML")
[ -z "$INPUT_SHARD" ] || flags+=("--shard=$INPUT_SHARD")
[ -z "$INPUT_CHANGED" ] || flags+=("--changed=$INPUT_CHANGED")
read -ra extra <<<"${INPUT_ARGS//[$'\r\n']/ }"

status=0
"$qconform" "$INPUT_COMMAND" "${flags[@]}" ${extra[@]+"${extra[@]}"} -- ${paths[@]+"${paths[@]}"} || status=$?
# A full disk must not turn the exit code into 1, which blames a kernel.
cat "$summary" >>"$GITHUB_STEP_SUMMARY" || echo "::warning::the summary could not be added"
echo "exit-code=$status" >>"$GITHUB_OUTPUT"
exit "$status"
