"""What a dataset can see of the trainer's process, beyond its own members."""

import os
import sys
from typing import Any, NamedTuple

from rankwise import _core
from rankwise._data.replicas import torch_group
from rankwise._data.settings import Settings, adopt_settings, collect_settings
from rankwise._import_hook import when_imported
from rankwise._template import adopt_environment


class Surroundings(NamedTuple):
    path: list[str]
    arguments: list[str]
    folder: str
    environment: dict[str, str]
    settings: dict[str, Settings]
    torch_dtype: str | None
    torch_group: tuple[int, int] | None


_adopted: list[Surroundings] = []


def trainers_surroundings() -> Surroundings:
    torch: Any = sys.modules.get("torch")
    return Surroundings(
        list(sys.path),
        list(sys.argv),
        os.getcwd(),
        {**os.environ, **_core.loader_worker_variables()},
        collect_settings(),
        torch and str(torch.get_default_dtype()).removeprefix("torch."),
        torch_group(),
    )


def adopt(surroundings: Surroundings) -> None:
    _adopted[:] = [surroundings]
    sys.path[:], sys.argv[:] = surroundings.path, surroundings.arguments
    os.chdir(surroundings.folder)
    adopt_environment(surroundings.environment)
    adopt_settings(surroundings.settings)
    when_imported("torch", _adopt_in_torch)


def _adopt_in_torch() -> None:
    torch: Any = sys.modules["torch"]
    if dtype := _adopted[0].torch_dtype:
        torch.set_default_dtype(getattr(torch, dtype))
    if (group := _adopted[0].torch_group) != torch_group():
        # It tells the rank and the size. Having no back end, it refuses collectives.
        distributed = torch.distributed
        stand_in = group and distributed.ProcessGroup(distributed.HashStore(), *group)
        distributed.distributed_c10d._update_default_pg(stand_in)
