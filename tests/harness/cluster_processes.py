"""The processes of a local cluster, seen from outside so that tests can kill or freeze them."""

import contextlib
import struct
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Process:
    pid: int
    parent: int
    is_first_in_container: bool
    cgroups: str
    arguments: list[str]
    variables: dict[str, str]


def processes(cluster):
    """Only those in this cluster's cgroup, so no other process of the machine can be picked."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):  # it ended meanwhile
            cgroups = (folder / "cgroup").read_text()
            if f"/rankwise-{cluster.name}/" in cgroups:
                found.append(_read(folder, cgroups))
    return found


def processes_of_pod(cluster, pod):
    return [p for p in processes(cluster) if f"pod{pod['metadata']['uid']}/" in p.cgroups]


def ranks_of_job(namespace, job):
    """Pids by rank, which a heartbeat page tells also where ranks were forked."""
    found = {}
    for process in _processes_of_job(namespace, job):
        with contextlib.suppress(OSError):
            for mapping in Path(f"/proc/{process.pid}/map_files").iterdir():
                if "rankwise-heartbeat" in mapping.readlink().name:
                    found[struct.unpack_from("8xq", mapping.read_bytes())[0]] = process.pid
    return found


def workers_of_job(namespace, job):
    """Pids of Python loader workers: without GPUs, like the template that they fork from."""
    hidden = {
        process.pid: process.parent
        for process in _processes_of_job(namespace, job)
        if process.variables.get("CUDA_VISIBLE_DEVICES") == ""
    }
    return sorted(pid for pid in hidden.keys() - hidden.values() if hidden[pid] in hidden)


def _processes_of_job(namespace, job):
    return [p for pod in namespace.pods(job) for p in processes_of_pod(namespace.cluster, pod)]


def _read(folder, cgroups):
    status = dict(line.split(":", 1) for line in (folder / "status").read_text().splitlines())
    environment = (folder / "environ").read_text(errors="replace").split("\0")
    return Process(
        pid=int(folder.name),
        parent=int(status["PPid"]),
        is_first_in_container=status["NSpid"].split()[-1] == "1",
        cgroups=cgroups,
        arguments=(folder / "cmdline").read_text(errors="replace").split("\0")[:-1],
        variables=dict(entry.split("=", 1) for entry in environment if "=" in entry),
    )
