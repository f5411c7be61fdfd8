"""From an edit to the new code's first step, and what a large folder adds to a submit.

examples/project runs in two pods with torch preloaded. A push is timed from the command's start,
and so is `submit --replace`, which deletes the job and submits it again. The submits are of a
script that only writes the time, alone and among 5,000 files of Python's libraries. Medians of
ROUNDS runs.
"""

import os
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

from harness.cluster import Cluster
from harness.paths import REPO
from harness.waiting import wait_until

ROUNDS = int(os.environ.get("ROUNDS", 3))
IMAGE = subprocess.check_output([REPO / "scripts/host-image"], text=True).split()


def seconds_to_mark(cluster, mark, *arguments):
    began = time.time()
    print(cluster.kubectl("rankwise", *arguments).stderr, end="", file=sys.stderr)
    return float(wait_until(lambda: mark.exists() and mark.read_text())) - began


def marking(mark):
    return f"open({str(mark)!r}, 'w').write(str(__import__('time').time()))"


def edits(cluster, home):
    project = shutil.copytree(REPO / "examples/project", home / "project")
    source = (project / "train.py").read_text()
    flags = [*IMAGE, f"--volume={home}:{home}", "--nodes=2", "--preload=torch", "--replace"]
    commands = {
        "replace": ["submit", "a", *flags, "--workdir", project, "--", "python", "train.py"],
        "push": ["push", "a", "--workdir", project, "--no-wait"],
    }
    times = {name: [] for name in commands}
    for number, name in enumerate(["replace", *["push", "replace"] * ROUNDS]):
        mark = home / f"mark-{number}"
        edit = (
            f"        if not os.path.exists({str(mark)!r}) and state.rank == 0: {marking(mark)}\n"
        )
        (project / "train.py").write_text(source + edit)
        times[name].append(seconds_to_mark(cluster, mark, *commands[name]))
        time.sleep(15)  # as a person would, while the preloader learns its imports
    cluster.kubectl("delete", "tj", "a", "--cascade=foreground")
    push, replace = statistics.median(times["push"]), statistics.median(times["replace"][1:])
    print(
        f"| Edit to first step | push: {push:.2f} s | --replace: {replace:.2f} s | "
        f"{replace / push:.1f}x | 3x |"
    )


def submits(cluster, home):
    project, library = home / "large", Path(sysconfig.get_path("purelib"))
    sources = (path for path in sorted(library.rglob("*.py")) if path.stat().st_size < 16_000)
    for source, _ in zip(sources, range(4999), strict=False):
        (project / source.relative_to(library)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, project / source.relative_to(library))
    ways = {"script": ["--script", project / "run.py"], "folder": ["--workdir", project]}
    times = {way: [] for way in ways}
    for number, way in enumerate(list(ways) * ROUNDS):
        mark = home / f"start-{number}"
        (project / "run.py").write_text(marking(mark))
        flags = [*IMAGE, f"--volume={home}:{home}", *ways[way], "--", "python", "run.py"]
        times[way].append(seconds_to_mark(cluster, mark, "submit", f"b{number}", *flags))
        cluster.kubectl("delete", "tj", f"b{number}", "--cascade=foreground")
    script, folder = map(statistics.median, times.values())
    print(
        f"| Submit to first line | 5,000 files: {folder:.2f} s | --script: {script:.2f} s | "
        f"{folder - script:+.2f} s | at most 2 s more |"
    )


cluster = Cluster(f"bench-{os.getpid()}")
try:
    cluster.script("cluster", "up")
    cluster.script("deploy", "operator")
    with tempfile.TemporaryDirectory() as home:
        print("| Work | Rankwise | Beside | | Target |\n|---|---|---|---|---|")
        edits(cluster, Path(home))
        submits(cluster, Path(home))
finally:
    cluster.script("cluster", "down")
