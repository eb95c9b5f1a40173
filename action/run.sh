#!/usr/bin/env bash
# The main step of action.yml. Inputs arrive as variables, and are only ever passed as arguments.
set -euo pipefail

case "$INPUT_COMMAND" in
  run | report) ;;
  *)
    echo "::error::the input 'command' must be 'run' or 'report'"
    exit 2
    ;;
esac

paths=()
while IFS= read -r path; do
  [ -z "$path" ] || paths+=("$path")
done <<<"${INPUT_PATHS//$'\r'/}"
# Without a path qconform would check its own kernels, and pass.
if [ ${#paths[@]} = 0 ]; then
  echo "::error::the input 'paths' is empty"
  exit 2
fi

summary=$(mktemp)
trap 'rm -f "$summary"' EXIT
flags=("--out=$INPUT_OUT" "--junit=$INPUT_OUT/junit.xml" "--summary=$summary")
[ -z "$INPUT_SHARD" ] || flags+=("--shard=$INPUT_SHARD")
[ -z "$INPUT_CHANGED" ] || flags+=("--changed=$INPUT_CHANGED")
read -ra extra <<<"${INPUT_ARGS//[$'\r\n']/ }"

status=0
"$RUNNER_TEMP/qconform/bin/qconform" "$INPUT_COMMAND" "${flags[@]}" ${extra[@]+"${extra[@]}"} \
  -- "${paths[@]}" || status=$?
cat "$summary" >>"$GITHUB_STEP_SUMMARY"
echo "exit-code=$status" >>"$GITHUB_OUTPUT"
exit "$status"
