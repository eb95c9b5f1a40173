"""Finds and runs the `qconform` command."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from importlib import metadata


def executable() -> str:
    """Return the command that was installed with this package, or else the one on the PATH."""
    for distribution in metadata.distributions(name="qconform"):
        for file in distribution.files or []:
            path = os.path.normpath(file.locate())
            if file.name in ("qconform", "qconform.exe") and os.path.isfile(path):
                return path
    on_path = shutil.which("qconform")
    if on_path is None:
        raise FileNotFoundError("the `qconform` command is not installed; `pip install` gives it")
    return on_path


def environment() -> dict[str, str]:
    """Return the variables with which the command runs functions in this very Python."""
    return {**os.environ, "QCONFORM_PYTHON": sys.executable}


def run(arguments: Sequence[str], variables: Mapping[str, str]) -> tuple[int, str, str]:
    """Run the command to its end. Return its exit code, its output and its errors."""
    ended = subprocess.run(
        [executable(), *arguments],
        # A failure is the caller's to report, and a test may well expect it.
        env={**environment(), **variables, "GITHUB_ACTIONS": "false"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    return ended.returncode, ended.stdout, ended.stderr
