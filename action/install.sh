#!/usr/bin/env bash
# The installing steps of action.yml: `drivers`, `download`, `key` (of the cached binary) and `build`.
set -euo pipefail
# Away from the caller's checkout, whose rust-toolchain file and cargo settings are not ours.
cd "$(dirname "$0")/.."

case "$1" in
  drivers)
    apt=(env DEBIAN_FRONTEND=noninteractive apt-get --yes --quiet)
    [ "$(id -u)" = 0 ] || apt=(sudo "${apt[@]}")
    "${apt[@]}" update
    packages=(mesa-vulkan-drivers libvulkan1 pocl-opencl-icd ocl-icd-libopencl1)
    # Only GLSL needs glslc, so its absence must not stop the other kernels.
    if [ -n "$(apt-cache show glslc 2>/dev/null)" ]; then
      packages+=(glslc)
    elif ! command -v glslc >/dev/null; then
      echo "::warning::apt has no glslc package here (Ubuntu 22.04 has none), so GLSL kernels" \
        "cannot be checked. Use ubuntu-24.04, or put the Vulkan SDK's glslc on PATH first."
    fi
    "${apt[@]}" install --no-install-recommends "${packages[@]}"
    ;;
  download)
    # Only a release's tag has archives. Anything else, and an archive that cannot run here, is built.
    archive=qconform-$(uname -m)-unknown-linux-gnu
    url=$GITHUB_SERVER_URL/$ACTION_REPOSITORY/releases/download/$ACTION_REF/$archive.tar.gz
    bin=$RUNNER_TEMP/qconform/bin
    mkdir -p "$bin"
    if [ -n "$ACTION_REF" ] &&
      curl --fail --silent --location --retry 2 "$url" | tar -xzf - -C "$bin" --strip-components=1 "$archive/qconform" 2>/dev/null &&
      "$bin/qconform" --version; then
      echo "found=true" >>"$GITHUB_OUTPUT"
    else
      rm -f "$bin/qconform"
      echo "There is no archive of this version for this runner, so it is built."
    fi
    ;;
  key)
    # A tag can move, so the key is a digest of the sources.
    digest=$(find Cargo.toml Cargo.lock harness kernels reference reports vectors -type f -print0 |
      LC_ALL=C sort -z | xargs -0 cat | git hash-object --stdin)
    echo "key=qconform-${ImageOS:-$RUNNER_OS}-$RUNNER_ARCH-$digest" >>"$GITHUB_OUTPUT"
    ;;
  build)
    cargo install --locked --path harness --root "$RUNNER_TEMP/qconform" \
      --target-dir "$RUNNER_TEMP/qconform-build"
    ;;
  *)
    echo "usage: $0 drivers|download|key|build" >&2
    exit 2
    ;;
esac
