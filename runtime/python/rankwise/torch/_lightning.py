"""Makes Lightning divide a sampler among the ranks for our loader, as it does for torch's."""

import functools
import sys
from types import SimpleNamespace
from typing import Any

from torch.utils.data import SequentialSampler

from rankwise._core import ConfigError
from rankwise._data.sampler_keys import Batched
from rankwise._import_hook import when_imported
from rankwise.torch._loader import DataLoader


def install() -> None:
    for package in ("lightning.pytorch", "pytorch_lightning"):
        name = f"{package}.trainer.connectors.data_connector"
        when_imported(name, functools.partial(_patch, name))


def _patch(module: str) -> None:
    connector: Any = sys.modules[module]._DataConnector
    prepare = connector._prepare_dataloader

    @functools.wraps(prepare)
    def prepare_ours(self: Any, dataloader: Any, shuffle: bool, mode: Any) -> Any:
        keys = dataloader._order.keys if isinstance(dataloader, DataLoader) else None
        if keys is None:
            return prepare(self, dataloader, shuffle, mode)
        # All that Lightning reads of a loader, to choose its sampler.
        holder = SimpleNamespace(dataset=dataloader.dataset, sampler=getattr(keys, "sampler", None))
        if not self._requires_distributed_sampler(holder):
            return dataloader
        if not isinstance(keys, Batched):
            raise ConfigError(
                "Lightning cannot divide this batch_sampler among the ranks; do that in it, and "
                "give the Trainer use_distributed_sampler=False"
            )
        shuffle = mode == "train" and not isinstance(keys.sampler, SequentialSampler)
        keys.sampler = dataloader._order.sampler = self._resolve_sampler(holder, shuffle, mode)
        dataloader._is_connected = False
        return dataloader

    connector._prepare_dataloader = prepare_ours
