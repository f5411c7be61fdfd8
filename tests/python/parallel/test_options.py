from datetime import timedelta

import pytest

from rankwise import ConfigError, Parallel, available_backends

SPAWN = {"backend": "gloo", "nproc_per_node": 2}
TWO_NODES = {**SPAWN, "nnodes": 2, "node_rank": 0}
SPAWN_OPTIONS = {
    "nnodes": 1,
    "node_rank": 0,
    "master_addr": "127.0.0.1",
    "master_port": 1234,
    "init_method": "file:///shared/meeting",
    "env": {"A": "1"},
    "max_restarts": 0,
    "timeout": timedelta(minutes=1),
}


@pytest.mark.parametrize("name", SPAWN_OPTIONS)
def test_spawn_options_need_a_backend_and_a_count(name):
    option = {name: SPAWN_OPTIONS[name]}
    with pytest.raises(ConfigError, match=f"{name} is for spawning ranks, which needs a backend"):
        Parallel(**option)
    with pytest.raises(ConfigError, match=f"{name} .* needs nproc_per_node"):
        Parallel("gloo", **option)
    Parallel(**SPAWN, **option)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nproc_per_node": 2}, "needs a backend"),
        ({"backend": "mpi"}, r'unknown backend "mpi"; available_backends\(\) has gloo'),
        ({**SPAWN, "backend": "nccl", "env": {"CUDA_VISIBLE_DEVICES": ""}}, "visible NVIDIA GPU"),
        ({**SPAWN, "nproc_per_node": 0}, "nproc.per.node"),
        ({**SPAWN, "nproc_per_node": "2"}, "nproc_per_node"),
        ({**SPAWN, "nproc_per_node": 2**40}, "nproc_per_node"),
        ({**SPAWN, "nnodes": 0}, "nnodes"),
        ({**SPAWN, "node_rank": 1}, "node.rank"),
        ({**SPAWN, "master_port": 65536}, "master.port"),
        ({**SPAWN, "max_restarts": -1}, "restart"),
        ({**SPAWN, "timeout": 0}, "timeout"),
        ({**SPAWN, "timeout": float("nan")}, "timeout"),
        ({**SPAWN, "nnodes": 2, "master_addr": "127.0.0.1"}, "each node needs its node_rank"),
        (TWO_NODES, "master_addr or init_method is needed"),
        ({**TWO_NODES, "init_method": "env://"}, "needs the variable MASTER_ADDR"),
        ({**TWO_NODES, "init_method": "tcp://localhost"}, "must be tcp://HOST:PORT"),
        ({**TWO_NODES, "init_method": "tcp://::1:1234"}, r"tcp://\[IPV6\]:PORT"),
        ({**TWO_NODES, "init_method": "tcp://localhost:0"}, "the port in init_method"),
        ({**TWO_NODES, "init_method": "file://relative"}, "must be env://, tcp://HOST:PORT or"),
        ({**TWO_NODES, "init_method": "tcp://localhost:1234", "master_port": 1}, "give either"),
        ({**SPAWN, "env": {"RANK": "0"}}, "env cannot set RANK"),
        ({**SPAWN, "env": {"A=B": ""}}, "cannot be set as an environment variable"),
        ({**SPAWN, "env": {"THREADS": 4}}, "THREADS"),
    ],
)
def test_refusals(options, message, monkeypatch):
    monkeypatch.delenv("MASTER_ADDR", raising=False)
    with pytest.raises(ConfigError, match=message):
        Parallel(**options)


def test_each_of_a_launchers_ranks_must_not_start_a_job(monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(ConfigError, match="already started this process as one of 2 ranks"):
        Parallel(**SPAWN)
    Parallel(**TWO_NODES, master_addr="127.0.0.1")


def test_hidden_gpus_leave_only_gloo(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert available_backends() == ["gloo"]


def test_what_cannot_be_sent_is_refused_before_anything_starts():
    with pytest.raises(ConfigError, match=r"cannot be sent to the ranks.*generator"):
        Parallel(**SPAWN).run(print, (n for n in range(3)))
    with pytest.raises(TypeError, match="needs a function"):
        Parallel(**SPAWN).run(None)
