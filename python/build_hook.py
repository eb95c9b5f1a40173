"""Builds the `qconform` command with cargo, and puts it into the wheel."""

import json
import os
import shutil
import subprocess
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.tags import platform_tags


class CargoHook(BuildHookInterface[Any]):
    """`QCONFORM_BUILD_PROFILE` chooses another of cargo's profiles than `release`."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        cargo = shutil.which(os.environ.get("CARGO", "cargo"))
        if cargo is None:
            raise RuntimeError(
                "building qconform from source needs Rust, and `cargo` is not on the PATH; "
                "install it with rustup, or install a wheel"
            )
        profile = os.environ.get("QCONFORM_BUILD_PROFILE", "release")
        # With the whole workspace, dependencies have the features of every other build in this tree.
        command = [cargo, "build", "--locked", "--workspace", "--bin=qconform"]
        command += [f"--profile={profile}", "--message-format=json-render-diagnostics"]
        built = subprocess.run(command, cwd=self.root, stdout=subprocess.PIPE, check=True)
        messages = map(json.loads, built.stdout.splitlines())
        (binary,) = (message["executable"] for message in messages if message.get("executable"))

        build_data["shared_scripts"] = {binary: os.path.basename(binary)}
        build_data["pure_python"] = False
        # The command links no Python, and no library but the C runtime of this system.
        platforms = list(platform_tags())
        platform = next((tag for tag in platforms if not tag.startswith("linux_")), platforms[0])
        build_data["tag"] = f"py3-none-{platform}"
