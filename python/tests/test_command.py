"""The installed command, with `--python`, manifests and programs that stay."""

import json
import subprocess
import sys
from importlib import metadata, resources
from pathlib import Path

import pytest
from conftest import EXAMPLES, Command

QUICK = ("run", "--profile=quick")
READY = """read job; echo '{"ready": 1}'; read launch;"""


def test_the_package_is_typed_and_has_the_commands_version() -> None:
    assert (resources.files("qconform") / "py.typed").is_file()
    version = subprocess.check_output([sys.executable, "-m", "qconform", "--version"], text=True)
    assert version == f"qconform {metadata.version('qconform')}\n"


def test_every_decoder_of_gguf_passes(command: Command, monkeypatch: pytest.MonkeyPatch) -> None:
    # The module is found beside the manifest, and `gguf` in the command's own environment.
    monkeypatch.delenv("PYTHONPATH")
    monkeypatch.setenv("PATH", "")
    ended = command(*QUICK, EXAMPLES / "gguf.toml")
    assert ended.returncode == 0 and "26 passed" in ended.stdout, ended.stdout


def test_a_module_of_the_current_folder_is_started_once_for_a_job(
    command: Command, scratch: Path
) -> None:
    (scratch / "mine.py").write_text(
        "from numpy_kernels import mat_mul as product_q8_0\nopen('starts', 'a').write('x')"
    )
    ended = command(*QUICK, "--python=mine:product_{scheme}", "--op=mat_vec", "--scheme=q8_0")
    assert ended.returncode == 0 and "f32 sum: q8_0" in ended.stdout, ended.stdout
    assert (scratch / "starts").read_text() == "x"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--python=mine", "--scheme=q8_0"], "expected MODULE:FUNCTION"),
        (["--python=mine:f"], "need --scheme"),
        (["--python=mine:f", "--op=quantize", "--scheme=q4_k"], "it takes: q1_0"),
        (["--serve=./absent", "--scheme=q8_0"], "cannot start `./absent`"),
    ],
)
def test_bad_flags_are_refused(flags: list[str], words: str, command: Command) -> None:
    ended = command(*QUICK, *flags)
    assert ended.returncode == 2 and words in ended.stdout, ended.stdout


def test_a_manifest_names_a_program_with_its_variables(command: Command, scratch: Path) -> None:
    script = json.dumps(f'exec "$PYTHON" "{EXAMPLES}/serve_q8_0.py"')
    (scratch / "it.toml").write_text(
        f"serve = 'sh'\nserve_args = ['-c', {script}]\nenv = {{ PYTHON = '{sys.executable}' }}\n"
        "scheme = ['q8_0', 'q4_0']"
    )
    ended = command(*QUICK, "it.toml", "--allow-unsupported")
    assert ended.returncode == 0 and "1 passed" in ended.stdout, ended.stdout
    assert "unsupported: this program only decodes q8_0" in ended.stdout


# A program that goes on sleeping shows that the refusal waits for nothing.
@pytest.mark.parametrize(
    ("script", "code", "words"),
    [
        ("printf hello; exec sleep 600", 2, 'wrote "hello", which is no reply'),
        ("""echo '{"ready": 2}'; cat >/dev/null""", 2, "it speaks version 2"),
        ("echo no licence >&2; exit 4", 2, "it printed: no licence"),
        (f"{READY} printf 7; exec sleep 600", 1, "print to standard error"),
        (f"""{READY} echo '{{"done": 2}}'; cat >/dev/null""", 1, 'did not reply {"done": 1}'),
        (f"""{READY} echo '{{"fine": 1}}'; exec sleep 600""", 1, "unknown variant `fine`"),
        (f"""{READY} printf '{{"done"'""", 1, "which is no reply"),
        (f"{READY} sleep 600 & exit 0", 1, "ended with exit status: 0"),
        (f"""{READY} echo '{{"error": "no such tile"}}'""", 1, "failed: no such tile"),
        (f"""{READY} echo '{{"unavailable": "no GPU"}}'""", 2, "no GPU"),
        (f"{READY} kill -KILL $$", 2, "killed from outside"),
    ],
)
def test_a_bad_reply_is_named(script: str, code: int, words: str, command: Command) -> None:
    ended = command(*QUICK, "--scheme=q8_0", "--serve=sh", "--serve-arg=-c", "--serve-arg", script)
    assert ended.returncode == code and words in ended.stdout, ended.stdout
