"""These tests use the installed package and command. `cargo xtask test wheel` installs them."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import pytest

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[1] / "examples" / "python"
sys.path.insert(0, str(EXAMPLES))

Command = Callable[..., subprocess.CompletedProcess[str]]


@pytest.fixture(autouse=True)
def scratch(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """An empty current folder, with an empty folder `tmp` for temporary files."""
    (tmp_path / "tmp").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "tmp"))
    monkeypatch.delenv("QCONFORM_PYTHON", raising=False)
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)
    monkeypatch.setenv("PYTHONPATH", f"{HERE}:{EXAMPLES}")
    return tmp_path


@pytest.fixture
def command() -> Command:
    """Runs the command of this virtual environment, which is not activated. Errors join its output."""

    def run(*arguments: object) -> subprocess.CompletedProcess[str]:
        words = [str(word) for word in (Path(sys.executable).with_name("qconform"), *arguments)]
        return subprocess.run(
            words,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
            check=False,
        )

    return run
