"""The guard on an optimizer's state, which needs no GPU to be tried."""

import copy
import pickle

import pytest
import torch

from rankwise._checkpoint.overlap import Overlap

USES = {
    "a step": lambda optimizer, _: optimizer.step(),
    "an entry": lambda optimizer, weight: optimizer.state[weight]["exp_avg"].zero_(),
    "a new entry": lambda optimizer, _: optimizer.state[torch.ones(1)].update(step=0),
    "clearing": lambda optimizer, _: optimizer.state.clear(),
    "a state_dict": lambda optimizer, _: optimizer.state_dict(),
    "a copy": lambda optimizer, _: copy.copy(optimizer.state),
    "a deep copy": lambda optimizer, _: copy.deepcopy(optimizer),
    "a pickle": lambda optimizer, _: pickle.loads(pickle.dumps(optimizer)).step(),
}


def guarded(monkeypatch, kind, **options):
    weight = torch.ones(3, requires_grad=True)
    weight.grad = torch.ones(3)
    (optimizer := kind([weight], **options)).step()
    plain, waits = optimizer.state, []
    overlap = Overlap(lambda: waits.append(optimizer))
    with monkeypatch.context() as patch:
        patch.setattr(torch.cuda, "is_initialized", lambda: True)
        overlap.steady_addresses([optimizer])
    overlap.guard()
    return optimizer, weight, plain, waits


@pytest.mark.parametrize("use", USES)
def test_the_first_use_of_the_state_waits_for_the_copies(monkeypatch, use):
    optimizer, weight, plain, waits = guarded(monkeypatch, torch.optim.AdamW)
    optimizer.zero_grad(set_to_none=False)
    assert not waits
    USES[use](optimizer, weight)
    assert waits and optimizer.state is plain


def test_a_step_that_a_graph_could_replay_is_not_relied_on(monkeypatch):
    optimizer, _, plain, _ = guarded(monkeypatch, torch.optim.SGD, momentum=0.9)
    assert optimizer.state is plain
