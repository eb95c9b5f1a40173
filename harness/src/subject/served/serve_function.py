"""Serves one Python function to qconform, by the protocol of docs/protocol.md.

Usage: python -c TEXT FOLDER MODULE FUNCTION
"""

from __future__ import annotations

import difflib
import faulthandler
import functools
import importlib
import importlib.util
import inspect
import json
import math
import mmap
import os
import pickle
import sys
import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Array = NDArray[Any]

PROTOCOL = 1
# NumPy has no bfloat16, so such an array holds the bits.
DTYPES = {
    "u8": "uint8",
    "i32": "int32",
    "i64": "int64",
    "f32": "float32",
    "f16": "float16",
    "bf16": "uint16",
}
# The keys of the job that a function gets only if it has a parameter of that name.
ON_REQUEST = ("op", "scheme", "v_scheme", "block_len", "block_bytes")
SHOWN_FRAMES = 6
# Even in JSON's longest escapes, this much fits a reply.
MAX_CHARACTERS = 5000


class Refusal(Exception):
    """Ends a request with a reply that says why."""

    def __init__(self, key: str, why: str) -> None:
        super().__init__(why)
        self.key = key


def load(folder: str, name: str, attribute: str) -> Callable[..., object]:
    """Find a function in a module, in a source file, or in a pickled namespace."""
    path = os.path.abspath(os.path.join(folder, name))
    sys.path.insert(0, os.path.abspath(folder))
    if name.endswith((".py", ".pickle")) and not os.path.isfile(path):
        raise Refusal("error", f"there is no file {path}")
    found: Any
    if name.endswith(".pickle"):
        with open(path, "rb") as file:
            # The function may need modules from wherever its own process found them.
            sys.path[:0] = pickle.load(file)
            found = pickle.load(file)
    elif name.endswith(".py"):
        sys.path.insert(0, os.path.dirname(path))
        stem = os.path.basename(path)[: -len(".py")]
        stem = f"{stem}_" if stem in sys.modules else stem
        spec = importlib.util.spec_from_file_location(stem, path)
        assert spec and spec.loader
        found = sys.modules[stem] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(found)
    else:
        found = importlib.import_module(name)

    for part in attribute.split("."):
        if not hasattr(found, part):
            near = difflib.get_close_matches(part, dir(found), n=1)
            advice = f"; did you mean `{near[0]}`?" if near else ""
            raise Refusal("unsupported", f"{name} has no `{attribute}`{advice}")
        found = getattr(found, part)
    if not callable(found):
        raise Refusal("error", f"it is a {type(found).__name__}, and not a function")
    function: Callable[..., object] = found
    return function


class Server:
    """A function that has been found to take the arguments of a job."""

    def __init__(self, function: Callable[..., object], job: dict[str, Any]) -> None:
        self.function = function
        self.maps: dict[str, mmap.mmap] = {}
        # A PyTorch module's own signature takes anything.
        declared = getattr(function, "forward", function)
        try:
            signature = inspect.signature(declared)
        except ValueError:
            # A function in C may not tell its parameters.
            signature = inspect.signature(lambda **operands: None)
        named = signature.parameters
        # What `functools.partial` has given stays as it is.
        wanted = named.keys() - (
            function.keywords if isinstance(function, functools.partial) else ()
        )
        self.constants = {key: job[key] for key in ON_REQUEST if key in wanted and key in job}
        self.takes_dst = "dst" in named
        given = [*job["inputs"], *job["numbers"]]
        try:
            signature.bind(**dict.fromkeys(given + ["dst"] * self.takes_dst), **self.constants)
        except TypeError:
            raise Refusal(
                "error",
                f"its parameters are ({', '.join(named)}), and `{job['op']}` passes "
                f"{', '.join(given)} by name. Wrap it in a function of ({', '.join(given)}), "
                "or choose another operation with `--op`",
            ) from None

    def launch(self, request: dict[str, Any]) -> None:
        """Call the function, and leave its result in `dst`."""
        import numpy as np

        path, size = request["file"], request["bytes"]
        if len(self.maps.get(path, b"")) != size:
            with open(path, "r+b") as file:
                self.maps[path] = mmap.mmap(file.fileno(), size)

        def view(array: dict[str, Any]) -> Array:
            dtype, shape = np.dtype(DTYPES[array["type"]]), array["shape"]
            flat = np.frombuffer(self.maps[path], dtype, math.prod(shape), array["offset"])
            return flat.reshape(shape)

        arrays = {name: view(array) for name, array in request["arrays"].items()}
        dst = arrays["dst"] if self.takes_dst else arrays.pop("dst")
        # Some blocks have infinite or NaN scales on purpose.
        with np.errstate(all="ignore"):
            result = self.function(**arrays, **request["numbers"], **self.constants)
        if result is dst or (result is None and self.takes_dst):
            return
        array, found = as_array(result)
        if array.shape != dst.shape:
            why = f"it returned the shape {array.shape}, where {dst.shape} is needed"
            is_transposed = array.shape == dst.shape[::-1]
            raise Refusal("invalid", why + (", which is its transpose" if is_transposed else ""))
        kind = request["arrays"]["dst"]["type"]
        needed = "bfloat16" if kind == "bf16" else dst.dtype.name
        if found != needed and array.dtype != dst.dtype or found == "bfloat16" != needed:
            raise Refusal(
                "invalid", f"it returned {found}, where {needed} is needed{advice(found, needed)}"
            )
        dst[...] = array


def as_array(result: Any) -> tuple[Array, str]:
    """Return a result as a NumPy array, with the name of its type. bfloat16 comes as its bits."""
    import numpy as np

    if isinstance(result, tuple) and len(result) == 2:
        (first, kind), (second, other) = map(as_array, result)
        if (first.shape, kind) == (second.shape, other):
            return np.stack([first, second]), kind
    torch = sys.modules.get("torch")
    if torch and isinstance(result, torch.Tensor):
        tensor = result.detach().cpu()
        if tensor.dtype == torch.bfloat16:
            return tensor.view(torch.int16).numpy().view(np.uint16), "bfloat16"
        result = tensor.numpy()
    elif not hasattr(result, "__array__"):
        try:
            result = result.numpy() if hasattr(result, "numpy") else memoryview(result)
        except TypeError:
            what = "None" if result is None else f"a {type(result).__name__}"
            raise Refusal("invalid", f"it returned {what}, and not an array") from None
    array = np.asarray(result)
    kind = array.dtype.name
    return (array.view(np.uint16) if kind == "bfloat16" else array), kind


def advice(found: str, needed: str) -> str:
    """Say what to do about a result of the wrong type."""
    output = {"float32": "f32", "float16": "f16", "bfloat16": "bf16"}.get(found)
    if output and needed != "uint8":
        return f'; if that is meant, set `output` to "{output}"'
    return f'; convert it with `.astype("{needed}")`' if needed != "bfloat16" else ""


def describe(error: BaseException) -> str:
    """Return an exception's own words, and then the last of the user's frames."""
    summary = f"{type(error).__name__}: {error}".strip().removesuffix(":")
    own = describe.__code__.co_filename
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename not in (own, importlib.__file__)
        and not frame.filename.startswith("<frozen")
    ]
    lines = traceback.format_list(frames[-SHOWN_FRAMES:])
    return f"{summary[: MAX_CHARACTERS // 2]}\n{''.join(lines)}".rstrip()


def reply_to_error(error: BaseException) -> dict[str, object]:
    """Return the reply that an exception stands for."""
    key, why = "error", describe(error)
    if isinstance(error, Refusal):
        key, why = error.key, str(error)
    elif isinstance(error, NotImplementedError):
        key, why = "unsupported", str(error) or "it raised NotImplementedError"
    elif isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        key, why = "no_memory", why.splitlines()[0]
    elif isinstance(error, ModuleNotFoundError):
        words = (
            f"{error} for {sys.executable}; install it, or name another Python in QCONFORM_PYTHON"
        )
        # In a launch too, a package that is missing is the machine's fault.
        key, why = "unavailable", "\n".join([words, *why.splitlines()[1:]])
    # A lone surrogate, as a file's name can have, is no JSON text.
    return {key: why[:MAX_CHARACTERS].encode(errors="replace").decode()}


def take_standard_streams() -> tuple[TextIO, TextIO]:
    """Keep both for the protocol. The function then reads nothing, and prints to the job's log."""
    streams = os.fdopen(os.dup(0), encoding="utf-8"), os.fdopen(os.dup(1), "w", encoding="utf-8")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return streams


def main() -> None:
    """Answer requests until they end."""
    requests, replies = take_standard_streams()
    folder, module, attribute = sys.argv[1:]
    # The user's module sees the arguments of a script that has none, and a path without our own folder.
    sys.argv[:] = [module]
    sys.path[:] = filter(None, sys.path)
    # Cached bytecode would outlive an edit that is made within the same second.
    sys.dont_write_bytecode = True
    os.environ["QCONFORM_SERVING"] = module
    faulthandler.enable()

    server = None
    for line in requests:
        request = json.loads(line)
        reply: dict[str, object]
        try:
            if server is None:
                importlib.import_module("numpy")
                server = Server(load(folder, module, attribute), request)
                reply = {"ready": PROTOCOL}
            else:
                server.launch(request)
                reply = {"done": request["launch"]}
        # `sys.exit` and `pytest.fail` are no `Exception`s.
        except BaseException as error:  # noqa: BLE001
            reply = reply_to_error(error)
        sys.stderr.flush()
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
