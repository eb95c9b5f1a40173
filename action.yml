name: qconform
description: Check GGUF quantisation kernels bit for bit, and show the failures on the pull request

inputs:
  command:
    description: "`run` checks kernels; `report` joins the results of earlier jobs"
    default: run
  paths:
    description: One a line. For `run`, manifests, folders or kernel files; for `report`, results
    default: ""
  ggml:
    description: The build or install folder of llama.cpp, whisper.cpp or ggml, to check as a whole
    default: ""
  args:
    description: Further flags, split at white space and never read by a shell
    default: ""
  shard:
    description: K/N, to run one part of the jobs
    default: ""
  changed:
    description: A git revision, to run only the jobs whose files differ from it; `REV...` is the merge base
    default: ""
  out:
    description: The folder for the report
    default: qconform.out
  artifact:
    description: The name under which that folder is uploaded; empty for no upload
    default: qconform
  drivers:
    description: Whether to install lavapipe, PoCL and glslc with apt
    default: "true"

outputs:
  exit-code:
    description: 0 all passed, 1 a kernel failed, 2 something was not judged
    value: ${{ steps.run.outputs.exit-code }}

runs:
  using: composite
  steps:
    - name: Install software drivers
      if: inputs.drivers == 'true' && inputs.command == 'run'
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action/install.sh" drivers'
    - name: Download a release
      id: download
      shell: bash
      env:
        ACTION_REPOSITORY: ${{ github.action_repository }}
        ACTION_REF: ${{ github.action_ref }}
      run: '"$GITHUB_ACTION_PATH/action/install.sh" download'
    - name: Name this version
      if: steps.download.outputs.found != 'true'
      id: version
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action/install.sh" key'
    - uses: actions/cache/restore@v6
      if: steps.download.outputs.found != 'true'
      id: cache
      with:
        path: ${{ runner.temp }}/qconform
        key: ${{ steps.version.outputs.key }}
    - name: Build qconform
      if: steps.download.outputs.found != 'true' && steps.cache.outputs.cache-hit != 'true'
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action/install.sh" build'
    # Saved now, because a post step would not save it when a kernel fails.
    - uses: actions/cache/save@v6
      if: steps.download.outputs.found != 'true' && steps.cache.outputs.cache-hit != 'true'
      with:
        path: ${{ runner.temp }}/qconform
        key: ${{ steps.version.outputs.key }}
    - name: Run qconform
      id: run
      shell: bash
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_GGML: ${{ inputs.ggml }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_SHARD: ${{ inputs.shard }}
        INPUT_CHANGED: ${{ inputs.changed }}
        INPUT_OUT: ${{ inputs.out }}
      run: '"$GITHUB_ACTION_PATH/action/run.sh"'
    - uses: actions/upload-artifact@v7
      if: always() && inputs.artifact != '' && steps.run.outputs.exit-code != ''
      with:
        name: ${{ inputs.artifact }}
        path: ${{ inputs.out }}
