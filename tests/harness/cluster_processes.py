"""The processes of a local cluster, seen from outside so that tests can kill or freeze them."""

import contextlib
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


def workers_of_job(namespace, job):
    """Loader workers by rank. Each one's parent is that rank, also when ranks were forked."""
    return {
        int(process.variables["RANK"]): process
        for pod in namespace.pods(job)
        for process in processes_of_pod(namespace.cluster, pod)
        if process.variables.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    }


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
