"""Scripts whose state is a function of their step, so that any resume can be checked."""

import contextlib
import textwrap
from pathlib import Path

from harness.launches import descendants_of

# `train` adds "ATTEMPT RANK STEP SOURCE" to the file `resumes`, and after each snapshot writes its
# step to `taken-RANK`.
PRELUDE = """
import numpy as np, rankwise
state = rankwise.ProcessState()

class Arrays:
    def __init__(self, base, count, size):
        self.base, self.values = base, [np.empty(size, np.int32) for _ in range(count)]
        self.go_to(0)
    def go_to(self, step):
        for i, array in enumerate(self.values):
            array.fill(self.base + 16 * step + i)
    def check(self, step):
        for i, array in enumerate(self.values):
            assert (array == self.base + 16 * step + i).all(), "the state is torn"
    def state_dict(self):
        return self.values
    def load_state_dict(self, values):
        self.values = values

class Trainer:
    def __init__(self, directory=None, size=50_000, own=True, shared_base=0, **options):
        self.parts = {"shared": Arrays(shared_base, 4, size)}
        if own:
            self.parts["own"] = Arrays(10_000_000 * (RANK + 1), 2, size)
        self.checkpoints = rankwise.Checkpoints(directory, **options)
        for name, part in self.parts.items():
            self.checkpoints.track(part, name, replicated=name == "shared")
        self.saved = self.checkpoints.resume()
        self.step = self.saved.step if self.saved else 0
        for part in self.parts.values():
            part.check(self.step)
        with open("resumes", "a") as resumes:
            resumes.write(f"{ATTEMPT} {RANK} {self.step} {self.saved and self.saved.source}\\n")

    def train(self, until, force=False, loss=1.0):
        while self.step < until:
            self.step += 1
            for part in self.parts.values():
                part.go_to(self.step)
            state.report(self.step, loss=loss)
            stopping = state.should_stop()
            if self.checkpoints.snapshot(self.step, force):
                with open(f"taken-{RANK}.partial", "w") as taken:
                    taken.write(str(self.step))
                os.rename(f"taken-{RANK}.partial", f"taken-{RANK}")
            if stopping:
                sys.exit()
        return self

def die(number=signal.SIGKILL):
    state.wait_for_everyone()
    os.kill(os.getpid(), number) if state.is_last_process else linger()
"""


def script(launches, body):
    return launches.script(PRELUDE + textwrap.dedent(body))


def resumes(launches):
    """By attempt: each rank's step and source, in rank order."""
    found = {}
    path = launches.folder / "resumes"
    lines = path.read_text().splitlines() if path.exists() else []
    for attempt, _, step, source in sorted(map(str.split, lines), key=lambda line: int(line[1])):
        found.setdefault(int(attempt), []).append((int(step), source))
    return found


def vault_of(agent):
    def name(pid):
        with contextlib.suppress(OSError):
            return Path(f"/proc/{pid}/comm").read_text()

    [vault] = [pid for pid in descendants_of(agent.pid) if name(pid) == "rankwise-vault\n"]
    return vault


def slots_of(vault):
    def is_slot(path):
        with contextlib.suppress(OSError):
            return "rankwise-snapshot" in str(path.readlink())

    return list(filter(is_slot, Path(f"/proc/{vault}/fd").iterdir()))


def bytes_held(vault):
    return sum(slot.stat().st_size for slot in slots_of(vault))
