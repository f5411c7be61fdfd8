"""The loader. Order, state, workers and shared memory are C++; this adds Python's objects."""

from rankwise._data.loader import DataLoader
from rankwise._data.pool import WorkerPool
from rankwise._data.worker_info import WorkerInfo, get_worker_info

__all__ = ["DataLoader", "WorkerInfo", "WorkerPool", "get_worker_info"]
