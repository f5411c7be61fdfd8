"""Named streams under activation checkpointing."""

import pytest
import torch
from torch.nn.functional import dropout

import rankwise
import rankwise.torch


def gradient(wrap):
    def inner(x):
        with rankwise.rng_state("local_seed"):
            return dropout(x, 0.3).square()

    def block(x):
        return dropout(wrap(inner, dropout(x, 0.1)), 0.1) + inner(x)

    rankwise.set_seed(3)
    x = torch.ones(256, requires_grad=True)
    for _ in range(2):
        with rankwise.rng_state("shard_seed"):
            inside = wrap(block, x)
        (wrap(block, wrap(block, x)) + inside).sum().backward()
    with rankwise.rng_state("local_seed"):
        return x.grad, torch.rand(3)


@pytest.mark.parametrize("reentrant", [False, True])
def test_ours_gives_the_gradients_of_no_checkpointing(reentrant):
    ours = gradient(lambda block, x: rankwise.torch.checkpoint(block, x, use_reentrant=reentrant))
    torch.testing.assert_close(ours, gradient(lambda block, x: block(x)))


@pytest.mark.parametrize("reentrant", [False, True])
def test_torchs_is_an_error_that_names_ours(reentrant):
    with pytest.raises(rankwise.ConfigError, match=r"use rankwise\.torch\.checkpoint"):
        gradient(lambda f, x: torch.utils.checkpoint.checkpoint(f, x, use_reentrant=reentrant))
