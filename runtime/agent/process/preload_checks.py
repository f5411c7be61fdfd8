"""Whether a rank that forks from the preloaded modules computes what a cold one would.

Like preload.py, it needs only the standard library of Python 3.8.
"""

from __future__ import annotations

import ast
import contextlib
import importlib.machinery
import io
import os
import random
import sys
import threading
from collections.abc import Iterator
from typing import Any

# Native libraries read these as they load, where no hook of ours can see it.
NATIVE_PREFIXES = (
    *("OMP_", "GOMP_", "KMP_", "MKL_", "OPENBLAS_", "NPY_", "ATEN_"),
    *("TORCH_", "PYTORCH_", "TF_", "XLA_"),
)
# These are read later: by a process group, and by the first use of CUDA.
READ_LATER = ("TORCH_NCCL_", "PYTORCH_CUDA_ALLOC_CONF")
# These keep a variable in `rank_zero_only.rank`, which preload.py sets anew in each rank.
KEEP_THE_RANK = {
    "lightning.fabric.utilities.rank_zero": "RANK",
    "lightning_fabric.utilities.rank_zero": "RANK",
    "torchmetrics.utilities.prints": "LOCAL_RANK",
}
ANY_VARIABLE = "variables"
STANDARD_LIBRARY = os.path.dirname(os.__file__)


class Imports:
    """Watches what the modules that are imported inside it do."""

    def __init__(self) -> None:
        # By variable: the module that first looked it up, and what it found.
        self.reads: dict[str, tuple[str, str | None]] = {}
        self._copying: set[tuple[str, str]] = set()
        self._seeded_random = False
        self._modules_before = set(sys.modules)

    def __enter__(self) -> Imports:
        environ: Any = type(os.environ)
        self._originals = get, iterate, seed = environ.__getitem__, environ.__iter__, random.seed

        def watched_get(mapping: Any, name: Any) -> Any:
            value = None
            try:
                value = get(mapping, name)
                return value
            finally:
                self._note_read(os.fsdecode(name), None if value is None else os.fsdecode(value))

        def watched_iterate(mapping: Any) -> Any:
            module = calling_module()
            self._copying.update((module, os.fsdecode(name)) for name in iterate(mapping))
            return iterate(mapping)

        def watched_seed(*arguments: Any, **named: Any) -> None:
            self._seeded_random = True
            seed(*arguments, **named)

        environ.__getitem__, environ.__iter__ = watched_get, watched_iterate
        vars(random)["seed"] = watched_seed
        return self

    def __exit__(self, *_: object) -> None:
        environ: Any = type(os.environ)
        environ.__getitem__, environ.__iter__, vars(random)["seed"] = self._originals

    def why_unfit(self, flag: str | None, target: str) -> str | None:
        """Why the script, `-m` module or `-c` code cannot fork from this process, if it cannot."""
        if cuda_has_started():
            return "a preloaded module started CUDA, which does not survive a fork"
        if threading.active_count() > 1:
            return "a preloaded module started a thread, which does not survive a fork"
        if generator := ("random" if self._seeded_random else seeded_generator()):
            return f"a preloaded module seeded {generator}, which each rank must do for itself"
        for name in sorted(filter(is_users_own, set(sys.modules) - self._modules_before)):
            if held := next(filter(is_unshareable, vars(sys.modules[name]).values()), None):
                return f"{name} holds a {type(held).__name__}, which each rank needs for itself"
        return self._late_setting(Program(flag, target))

    def _note_read(self, name: str, value: str | None) -> None:
        module = calling_module()
        # A copy of the whole environment decides nothing.
        if (module, name) in self._copying:
            self._copying.remove((module, name))
        elif module not in KEEP_THE_RANK:
            self.reads.setdefault(name, (module, value))

    def _late_setting(self, program: Program) -> str | None:
        preloaded = set(filter(is_library, set(sys.modules) - self._modules_before))
        setting, has_other_path = None, False
        for kind, name in program.events():
            has_other_path = has_other_path or kind == "path"
            if kind == "set" and setting is None and self._matters(name):
                setting = name
            elif kind == "import" and name in preloaded:
                if setting:
                    return f"the script sets {setting} before it imports {name}; set it outside"
                if has_other_path and is_users_own(name):
                    return f"the script changes sys.path before it imports {name}"
                preloaded.remove(name)
        return None

    def _matters(self, name: str) -> bool:
        return is_read_natively(name) or name == ANY_VARIABLE or name in self.reads


class Program:
    """The user's own source files, read without running them."""

    def __init__(self, flag: str | None, target: str) -> None:
        self._flag, self._target = flag, target
        self._seen: set[str] = set()

    def events(self) -> Iterator[tuple[str, str]]:
        """("set", variable), ("path", "") and ("import", package), in the order of the source."""
        if self._flag == "-c":
            yield from self._of_source(self._target, "")
        elif self._flag == "-m":
            yield from self._of_module(f"{self._target}.__main__", sys.path)
        elif os.path.isdir(self._target):
            yield from self._of_file(os.path.join(self._target, "__main__.py"), "")
        else:
            yield from self._of_file(self._target, "")

    def settings(self) -> list[tuple[str, str]]:
        """The events, up to the last that is no import. They decide what may be loaded early."""
        events = list(self.events())
        while events and events[-1][0] == "import":
            events.pop()
        return events

    def _of_module(self, name: str, path: list[str]) -> Iterator[tuple[str, str]]:
        parts = name.split(".")
        for depth, part in enumerate(parts):
            spec = importlib.machinery.PathFinder.find_spec(part, path) if part else None
            if spec is None or ".".join(parts[: depth + 1]) in set(sys.modules) - {"__main__"}:
                return
            path = list(spec.submodule_search_locations or [])
            if spec.origin and spec.origin.endswith(".py"):
                yield from self._of_file(spec.origin, ".".join(parts[: depth + bool(path)]))

    def _of_file(self, path: str, package: str) -> Iterator[tuple[str, str]]:
        if path not in self._seen and os.path.isfile(path) and os.access(path, os.R_OK):
            self._seen.add(path)
            with open(path, "rb") as file:
                yield from self._of_source(file.read(), package)

    def _of_source(self, source: str | bytes, package: str) -> Iterator[tuple[str, str]]:
        try:
            nodes: list[Any] = list(ast.walk(ast.parse(source)))
        except (SyntaxError, ValueError):
            return  # the rank reports it
        for node in sorted(nodes, key=position):
            for variable in variables_set_by(node):
                yield "set", variable
            if isinstance(node, ast.Attribute) and (last_name(node.value), node.attr) == (
                "sys",
                "path",
            ):
                yield "path", ""
            for module in modules_imported_by(node, package):
                yield "import", module.partition(".")[0]
                yield from self._of_module(module, sys.path[:1])


def has_loaded_any(paths: list[str]) -> bool:
    """Whether a new interpreter would load anything else, now that these files have changed."""
    here = os.path.join(os.getcwd(), "")
    files = {
        name: os.path.realpath(file)
        for name, module in list(sys.modules.items())
        if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str)
        and (file.startswith(here) or not os.path.isabs(file))
    }
    loaded, folders = set(files.values()), [os.path.join(os.path.abspath(f), "") for f in sys.path]
    for path in map(os.path.abspath, paths):
        # The program's modules may read any other file as they load, and workers keep libraries.
        if path in loaded or path.endswith(".so") or (loaded and not path.endswith(".py")):
            return True
        for folder in filter(path.startswith, folders):
            name, _, rest = path[len(folder) :].partition("/")
            is_module = rest == "__init__.py" or (not rest and name.endswith(".py"))
            name = name.partition(".")[0]
            if is_module and name in sys.modules and name not in files:
                return True  # it takes the place of a library
    return False


def is_read_natively(variable: str) -> bool:
    return variable.startswith(NATIVE_PREFIXES) and not variable.startswith(READ_LATER)


def position(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "lineno", 0), getattr(node, "col_offset", 0)


def last_name(node: ast.AST) -> str:
    return str(getattr(node, "attr", getattr(node, "id", "")))


def variable_named(node: Any) -> str:
    node = node.value if type(node).__name__ == "Index" else node  # Python 3.8
    return str(node.value) if isinstance(node, ast.Constant) else ANY_VARIABLE


def variables_set_by(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load):
        return [variable_named(node.slice)] if last_name(node.value) == "environ" else []
    if isinstance(node, ast.Assign) and last_name(node.value) == "environ":
        return [ANY_VARIABLE]  # through another name
    if not isinstance(node, ast.Call):
        return []
    method = last_name(node.func)
    on_environ = isinstance(node.func, ast.Attribute) and last_name(node.func.value) == "environ"
    if method == "putenv" or (on_environ and method in ("setdefault", "pop")):
        return [variable_named(name) for name in node.args[:1]]
    if on_environ and method == "update":
        keys = [key for argument in node.args for key in getattr(argument, "keys", [None])]
        return [*map(variable_named, keys), *(word.arg or ANY_VARIABLE for word in node.keywords)]
    return [ANY_VARIABLE] if method == "load_dotenv" else []


def modules_imported_by(node: ast.AST, package: str) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if not isinstance(node, ast.ImportFrom):
        return []
    above = package.rsplit(".", node.level - 1)[0] if node.level else ""
    return [".".join(filter(None, (above, node.module, alias.name))) for alias in node.names]


def calling_module() -> str:
    frame: Any = sys._getframe(1)
    plumbing = ("os", "collections.abc", "_collections_abc", __name__)
    while frame.f_back and frame.f_globals.get("__name__") in plumbing:
        frame = frame.f_back
    return str(frame.f_globals.get("__name__"))


def is_library(name: str) -> bool:
    path = "" if "." in name else getattr(sys.modules[name], "__file__", None) or ""
    return "-packages" in path or not (path == "" or path.startswith(STANDARD_LIBRARY))


def is_users_own(name: str) -> bool:
    path = getattr(sys.modules[name], "__file__", None) or ""
    return (
        path.startswith(os.path.join(os.path.abspath(sys.path[0]), ""))
        and "-packages" not in path
        and not path.startswith(STANDARD_LIBRARY)
    )


def is_unshareable(value: object) -> bool:
    """A generator would give all ranks the same draws, and an open file has one position."""
    kind = type(value)
    if issubclass(kind, (io.TextIOWrapper, io.BufferedReader, io.FileIO)):
        file: Any = value
        return not file.closed and bool(file.readable()) and value is not sys.stdin
    return kind is random.Random or (
        kind.__name__ in ("Generator", "RandomState")
        and kind.__module__.startswith(("numpy", "torch"))
    )


def cuda_has_started() -> bool:
    cuda = sys.modules.get("torch.cuda")
    if cuda and cuda.is_initialized():
        return True
    try:
        import ctypes

        driver = ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
    except (ImportError, OSError):
        return False
    return bool(driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0)


def seeded_generator() -> str | None:
    numpy_random, torch = sys.modules.get("numpy.random"), sys.modules.get("torch")
    # np.random.seed drops the sequence that the generator got from the system.
    if numpy_random and numpy_random.mtrand._rand._bit_generator._seed_seq is None:
        return "NumPy"
    # A seed from the system has 53 bits or more.
    return "torch" if torch and torch.initial_seed() < 2**32 else None


@contextlib.contextmanager
def fork_safe_gpu_checks() -> Iterator[None]:
    """Makes torch.cuda.is_available(), which libraries call on import, leave CUDA unstarted."""
    name = "PYTORCH_NVML_BASED_CUDA_CHECK"
    was_set = name in os.environ
    os.environ.setdefault(name, "1")
    try:
        yield
    finally:
        if not was_set:
            os.environ.pop(name, None)
