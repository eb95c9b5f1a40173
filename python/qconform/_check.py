"""`check`: writes a manifest for a function, runs the command on it, and reads the results."""

import json
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Literal

from . import _command
from ._reference import reference, search_path, unwrapped
from ._report import Report, job_result

Float = Literal["f32", "f16", "bf16"]
Names = str | Iterable[str]

# The command prints this where a replay needs the function's name.
PLACEHOLDER = "--python MODULE:FUNCTION"
# The lines that it offers for a manifest, which the caller does not have.
KNOWN_ENTRY = re.compile(r"^  accept .*\n(?:    .*\n)*", re.MULTILINE)


def check(
    function: Callable[..., object] | str,
    *,
    op: str = "dequant",
    scheme: Names,
    v_scheme: Names | None = None,
    inputs: Names | None = None,
    activations: Float | None = None,
    output: Float | None = None,
    indices: Literal["i32", "i64"] | None = None,
    arithmetic: str | None = None,
    precision: Literal["f32", "f16"] | None = None,
    multiple: Mapping[str, int] | None = None,
    maximum: Mapping[str, int] | None = None,
    broadcast: bool | None = None,
    init: Literal["poison", "zero"] | None = None,
    allow: Names | None = None,
    env: Mapping[str, str] | None = None,
    profile: Literal["quick", "default", "exhaustive"] = "default",
    seed: int | Literal["random"] | None = None,
    model: str | os.PathLike[str] | None = None,
    strict: bool = False,
    allow_unsupported: bool = False,
    fail_fast: bool = False,
    timeout: float | None = None,
    build_timeout: float | None = None,
    memory_limit: int | None = None,
    jobs: int | None = None,
    out: str | os.PathLike[str] | None = None,
) -> Report:
    """Check a function of NumPy arrays against the reference, in a process of its own.

    The function is called with the operands of `op` by name, such as `src` and `x`, and returns an
    array. It can also be given as `"module:function"`. `scheme` is a name, several, or `"all"`.

    The arguments from `op` to `env` are the manifest's keys of the same names, and the others are
    the flags of `qconform run`. Without `out`, the report goes to a temporary folder, which is
    kept only if the check does not pass.

    Raises `ValueError` for arguments that describe no check, and `TypeError` for a function that
    cannot be sent to another process. Whatever the function itself does is in the report.
    """
    __tracebackhide__ = True
    if not (callable(function) or isinstance(function, str)):
        raise TypeError(f"expected a function or 'module:function', not {function!r}")
    if served := os.environ.get("QCONFORM_SERVING"):
        raise RuntimeError(
            f"{served} calls qconform.check while it is being checked; "
            'put that call in a test, or under `if __name__ == "__main__":`'
        )
    keys = {
        "op": op,
        "scheme": scheme,
        "v_scheme": v_scheme,
        "inputs": inputs,
        "activations": activations,
        "output": output,
        "indices": indices,
        "arithmetic": arithmetic,
        "precision": precision,
        "multiple": multiple,
        "maximum": maximum,
        "broadcast": broadcast,
        "init": init,
        "allow": allow,
        "env": env,
    }
    values = {
        "profile": profile,
        "seed": seed,
        "model": model,
        "timeout": timeout,
        "build-timeout": build_timeout,
        "memory-limit": memory_limit,
        "jobs": jobs,
    }
    switches = {"strict": strict, "allow-unsupported": allow_unsupported, "fail-fast": fail_fast}
    flags = [f"--{flag}={value}" for flag, value in values.items() if value is not None]
    flags += [f"--{flag}" for flag, is_on in switches.items() if is_on]

    scratch, is_needed = Path(tempfile.mkdtemp(prefix="qconform-")), False
    try:
        report = _run(function, keys, flags, scratch, None if out is None else Path(out).absolute())
        # A replay needs the report's folder, and the function if that had to be saved.
        is_needed = not report.passed and str(scratch) in report.text
        return report
    finally:
        if not is_needed:
            shutil.rmtree(scratch, ignore_errors=True)


def _run(
    function: Callable[..., object] | str,
    keys: Mapping[str, object],
    flags: list[str],
    scratch: Path,
    out: Path | None,
) -> Report:
    __tracebackhide__ = True
    if isinstance(function, str):
        # The manifest lies elsewhere, and a file is meant from the current folder.
        module, _, name = function.rpartition(":")
        named = f"{Path(module).absolute()}:{name}" if module.endswith(".py") else function
    else:
        named = reference(function, scratch)
        if named.startswith(str(scratch)):
            keys = {**keys, "name": getattr(unwrapped(function), "__module__", None)}
    manifest, folder = scratch / "check.toml", out or scratch
    lines = (f"{key} = {_toml(value)}\n" for key, value in keys.items() if value is not None)
    manifest.write_text(f"python = {_toml(named)}\n{''.join(lines)}", encoding="utf-8")

    path = {"PYTHONPATH": os.pathsep.join(search_path())}
    code, printed, errors = _command.run(["run", str(manifest), f"--out={folder}", *flags], path)
    if code not in (0, 1, 2):
        raise RuntimeError(f"qconform ended with {code}\n{errors}".rstrip())
    # A run that has started ends with its summary, after a line for each job and an empty one.
    job_lines, has_started, text = f"\n{printed}".partition("\n\n")
    if not has_started:
        raise ValueError(errors.strip().removeprefix("error: "))

    records = json.loads((folder / "results.json").read_bytes())["results"]
    is_kept = out is not None or code != 0
    # Only its own line says why a job is unsupported.
    skipped = [line for line in job_lines.splitlines() if line.startswith("SKIP ")]
    text = "\n".join([*skipped, text])
    text = KNOWN_ENTRY.sub("", text).replace(PLACEHOLDER, f"--python {shlex.quote(named)}").rstrip()
    if named.startswith(str(scratch)) and "\n  replay " in text:
        text += "\nnote: a replay runs a saved copy of this function, so check again after a fix"
    return Report(
        exit_code=code,
        results=tuple(job_result(record, folder) for record in records),
        text=text if is_kept else text.rpartition("\nreport: ")[0],
        out=folder if is_kept else None,
    )


def _toml(value: object) -> str:
    """Write a value on one line. TOML's strings, numbers and booleans are JSON's."""
    if isinstance(value, Mapping):
        pairs = (f"{_toml(key)} = {_toml(item)}" for key, item in value.items())
        return f"{{ {', '.join(pairs)} }}"
    if isinstance(value, Iterable) and not isinstance(value, str):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)
