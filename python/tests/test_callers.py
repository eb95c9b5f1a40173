"""The ways in which users define a function, and what a check leaves behind."""

import functools
import importlib.util
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

import numpy_kernels
import pytest
from subjects import Array

import qconform

# The function needs its file's other names, and the wrong one shows that it is what gets run.
SOURCE = """
import numpy as np
import qconform

def as_floats(src):
    return src.view(np.float32)

def right(src):
    return as_floats(src)

def test_both():
    qconform.check(right, scheme="f32", profile="quick").assert_passed()
    assert qconform.check(lambda src: -as_floats(src), scheme="f32", profile="quick").exit_code == 1
"""


def python(*arguments: str) -> str:
    ended = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, check=False
    )
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


def in_this_file(src: Array) -> Array:
    return numpy_kernels.dequant(src, "q8_0")


def test_a_function_of_the_test_file_passes_and_leaves_no_file(scratch: Path) -> None:
    report = qconform.check(in_this_file, scheme="Q8_0", profile="quick")
    assert report.passed and report.out is None
    assert report.results[0].id == "python/dequant/test_callers:in_this_file/q8_0"
    assert list(scratch.rglob("*")) == [scratch / "tmp"]


def test_a_partial_keeps_its_own_arguments(scratch: Path) -> None:
    as_bf16 = functools.partial(numpy_kernels.dequant, scheme="bf16")
    report = qconform.check(as_bf16, scheme=["bf16", "f16"], profile="quick", out="kept")
    assert [job.verdict for job in report.results] == ["exact", "wrong"]
    assert report.out == scratch / "kept" and (report.out / "index.html").is_file()


def test_a_result_can_be_any_object_that_gives_an_array() -> None:
    class Tensor:
        def __init__(self, src: Array) -> None:
            self.array = in_this_file(src)

        def numpy(self) -> Array:
            return self.array

    qconform.check(Tensor, scheme="q8_0", profile="quick").assert_passed()


def test_a_script_needs_no_guard(scratch: Path) -> None:
    (scratch / "script.py").write_text(f"{SOURCE}\ntest_both()\nprint('ran')")
    assert python("script.py") == "ran\n"


def test_a_script_that_cannot_be_saved_is_run_again_and_needs_a_guard(scratch: Path) -> None:
    locked = SOURCE.replace(
        "def right(src):",
        "import threading\nlock = threading.Lock()\ndef right(src):\n  with lock:",
    )
    call = "print(qconform.check(right, scheme='f32', profile='quick'))"
    (scratch / "script.py").write_text(f"{locked}\nif __name__ == '__main__': {call}")
    assert "PASSED" in python("script.py")
    (scratch / "script.py").write_text(f"{locked}\n{call}")
    assert 'under `if __name__ == "__main__":`' in python("script.py")


def test_a_test_file_that_is_not_on_the_path_is_sent_along(scratch: Path) -> None:
    (scratch / "some-tests").mkdir()
    (scratch / "some-tests" / "test_it.py").write_text(SOURCE)
    assert "1 passed" in python("-I", "-m", "pytest", "--import-mode=importlib", "some-tests")


def test_a_module_of_the_same_name_is_not_checked_in_its_place(
    scratch: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    (scratch / "twin.py").write_text(SOURCE)
    (scratch / "edited.py").write_text(SOURCE.replace("return src.view", "return -src.view"))
    monkeypatch.syspath_prepend(scratch)
    spec = importlib.util.spec_from_file_location("twin", scratch / "edited.py")
    assert spec and spec.loader
    edited = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, "twin", edited)
    spec.loader.exec_module(edited)
    assert qconform.check(edited.right, scheme="f32", profile="quick").exit_code == 1


def test_a_function_that_cannot_be_sent_is_refused() -> None:
    lock = threading.Lock()
    with pytest.raises(TypeError, match="define it at the top level of a module"):
        qconform.check(lambda src: lock, scheme="q8_0")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"scheme": "q4k"}, "did you mean `q4_k`"),
        ({"op": "matmul"}, "did you mean `mat_mul`"),
        ({"op": "quantize", "scheme": "q4_k"}, "`quantize` is not defined for q4_k"),
        ({"inputs": "bias"}, "`dequant` has no optional input"),
        ({"multiple": {"src.nb1": 16}}, "no offsets and no gaps"),
        ({"op": "mat_mul", "activations": "q8_1"}, "takes f32, f16 or bf16"),
        ({"profile": "slow"}, "invalid value 'slow'"),
    ],
)
def test_arguments_that_describe_no_check_are_refused(
    keys: dict[str, Any], words: str, scratch: Path
) -> None:
    with pytest.raises(ValueError, match=words):
        qconform.check(in_this_file, **{"scheme": "q8_0", **keys})
    assert not list((scratch / "tmp").iterdir())
