"""Names a function so that another process can find it."""

import contextlib
import functools
import pickle
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType, SimpleNamespace


def unwrapped(function: Callable[..., object]) -> Callable[..., object]:
    """Return the function behind a `functools.partial`, or any other as it is."""
    return function.func if isinstance(function, functools.partial) else function


def _label(function: Callable[..., object]) -> str:
    name = getattr(unwrapped(function), "__name__", type(function).__name__)
    return "".join(character for character in name if character.isalnum() or character == "_")


def reference(function: Callable[..., object], folder: Path) -> str:
    """Return `module:function`. A function that has no such name is saved in `folder`."""
    module = sys.modules.get(getattr(unwrapped(function), "__module__", None) or "")
    name = getattr(function, "__qualname__", "")
    is_named = module is not None and _lookup(module, name) == function
    if module and is_named and _is_importable(module):
        return f"{module.__name__}:{name}"
    try:
        return _save(function, module, folder)
    # An object's own way of pickling can raise anything.
    except Exception as error:
        # A Triton kernel, for one, cannot be saved, but the script that defines it can be run again.
        file = getattr(module, "__file__", None)
        if is_named and file and file.endswith(".py"):
            return f"{Path(file).resolve()}:{name}"
        raise TypeError(
            f"{function!r} cannot be sent to the process that checks it ({error}); "
            "define it at the top level of a module"
        ) from error


def _lookup(module: ModuleType, name: str) -> object:
    found: object = module
    for part in name.split("."):
        found = getattr(found, part, None)
    return found


def _is_importable(module: ModuleType) -> bool:
    """Whether a fresh Python with this path finds it. pytest can load files that it would not."""
    if module.__name__ == "__main__":
        return False
    path, name, origin = None, "", None
    for part in module.__name__.split("."):
        name = f"{name}.{part}" if name else part
        specs = (finder.find_spec(name, path) for finder in sys.meta_path)
        spec = next(filter(None, specs), None)
        if spec is None or (name != module.__name__ and spec.submodule_search_locations is None):
            return False
        path, origin = spec.submodule_search_locations, spec.origin
    # Another file of that name would be checked in its place.
    own = getattr(module.__spec__, "origin", None)
    return origin == own or bool(origin and own and Path(origin).resolve() == Path(own).resolve())


def _save(function: Callable[..., object], module: ModuleType | None, folder: Path) -> str:
    import cloudpickle

    @contextlib.contextmanager
    def with_its_module() -> Iterator[None]:
        is_registered = module and module.__name__ in cloudpickle.list_registry_pickle_by_value()
        with contextlib.ExitStack() as stack:
            if module and not is_registered and not _is_importable(module):
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
            yield

    name = _label(function)
    with with_its_module():
        saved = cloudpickle.dumps(SimpleNamespace(**{name: function}))
    file = folder / "function.pickle"
    file.write_bytes(pickle.dumps(search_path()) + saved)
    return f"{file}:{name}"


def search_path() -> list[str]:
    """Return where this process looks for modules."""
    return [str(Path(folder).resolve()) for folder in sys.path]
