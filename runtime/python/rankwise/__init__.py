"""Process state, seeding, data loading and checkpoints for distributed training."""

import importlib
from typing import TYPE_CHECKING, Any

from rankwise import _core
from rankwise._core import ConfigError, DataError, Error, PeerError, TimeoutError

if TYPE_CHECKING:
    from rankwise._checkpoint import *  # noqa: F403
    from rankwise._data import *  # noqa: F403
    from rankwise._parallel import *  # noqa: F403
    from rankwise._seeds import *  # noqa: F403
    from rankwise._sources import *  # noqa: F403
    from rankwise._state import *  # noqa: F403

__all__ = ["ConfigError", "DataError", "Error", "PeerError", "TimeoutError", "__version__"]
__version__ = _core.version()


def __getattr__(name: str) -> Any:
    if name == "torch":
        return importlib.import_module("rankwise.torch")
    if not name.startswith("_"):
        for area in ("_state", "_seeds", "_parallel", "_data", "_sources", "_checkpoint"):
            module = importlib.import_module(f"rankwise.{area}")
            if name in module.__all__:
                return getattr(module, name)
    raise AttributeError(f"module 'rankwise' has no attribute {name!r}")
