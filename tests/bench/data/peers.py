"""Endless batches from SPDL and grain, in each of the set-ups that their docs advise."""

import contextlib
import functools
import itertools

import grain
import numpy as np
import spdl.dataloader
import spdl.pipeline
import torch
from absl import flags

flags.FLAGS.mark_as_parsed()  # grain reads its flags


def read_batch(dataset, indices):
    images, labels = zip(*map(dataset.__getitem__, indices), strict=True)
    return torch.from_numpy(np.stack(images)), torch.tensor(labels)


def shuffled_batches(size, batch_size):
    for epoch in itertools.count():
        order = np.random.default_rng(epoch).permutation(size)[: size - size % batch_size]
        yield from order.reshape(-1, batch_size).tolist()


def spdl_threads(dataset, batch_size, threads):
    """A stage makes a whole batch, because one for each sample costs more than a small one does."""
    builder = spdl.pipeline.PipelineBuilder().add_source(shuffled_batches(len(dataset), batch_size))
    builder = builder.pipe(functools.partial(read_batch, dataset), concurrency=threads)
    pipeline = builder.add_sink(4).build(num_threads=threads)
    with pipeline.auto_stop():
        yield from pipeline


def spdl_processes(dataset, batch_size):
    options = {"shuffle": True, "num_workers": 2, "multiprocessing_context": "fork"}
    loader = spdl.dataloader.get_pytorch_dataloader(dataset, batch_size, **options)
    while True:
        yield from loader


def grain_batches(dataset, batch_size, threads, processes):
    source = grain.MapDataset.source(dataset).shuffle(0).repeat().batch(batch_size)
    batches = source.to_iter_dataset(grain.ReadOptions(threads, prefetch_buffer_size=2 * threads))
    if processes:
        batches = batches.mp_prefetch(
            grain.MultiprocessingOptions(processes, per_worker_buffer_size=2)
        )
    with contextlib.closing(iter(batches)) as iterator:
        for images, labels in iterator:
            yield torch.from_numpy(images), labels


PEERS = {
    "SPDL, 1 thread": functools.partial(spdl_threads, threads=1),
    "SPDL, 2 threads": functools.partial(spdl_threads, threads=2),
    "SPDL, 2 processes": spdl_processes,
    "grain, no threads": functools.partial(grain_batches, threads=0, processes=0),
    "grain, 2 threads": functools.partial(grain_batches, threads=2, processes=0),
    "grain, 2 processes": functools.partial(grain_batches, threads=0, processes=2),
}
