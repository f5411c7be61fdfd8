"""What torch's loader does for an IterDataPipe."""

import sys
from typing import Any

from rankwise._data.replicas import torch_group
from rankwise._data.worker_info import get_worker_info


def begin_pass(dataset: Any, seed: int) -> None:
    """Tells its filters their shard, and gives its shufflers a seed that all shards share."""
    torch: Any = sys.modules.get("torch")
    if torch is None or not isinstance(dataset, torch.utils.data.IterDataPipe):
        return
    info, (rank, ranks) = get_worker_info(), torch_group() or (0, 1)
    worker, workers = (info.id, info.num_workers) if info else (0, 1)
    settings = torch.utils.data.graph_settings
    settings.apply_sharding(dataset, workers * ranks, worker * ranks + rank)
    settings.apply_random_seed(dataset, torch.Generator().manual_seed(seed))
