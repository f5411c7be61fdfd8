"""Launches that make checkpoint calls on request: tests/process/checkpoint/actor.cpp, or this file.

A save holds its `mark` in a file and in every element of a tracked array.
"""

import json
import os
import subprocess
import sys


class Refused(Exception):
    """The call raised one of Rankwise's errors."""


class Died(Exception):
    pass


class Actor:
    def __init__(self, language, variables=None):
        from harness.paths import BUILD

        command = (
            [sys.executable, __file__]
            if language == "python"
            else [BUILD / "tests/checkpoint_actor"]
        )
        self.process = subprocess.Popen(
            command,
            env=os.environ | (variables or {}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_error):
        self.kill()

    def open(self, at, keep=3):
        return self._call(verb="open", at=at, keep=keep)

    def find(self, at):
        return self._call(verb="find", at=at)

    def resume(self, step=None):
        return self._call(verb="resume", step=step)

    def save(self, step, mark=None, size=64, pin=False, die_after=-1):
        """Only C++ can die, before change number `die_after`. Returns where the save lies."""
        mark = step if mark is None else mark
        return self._call(
            verb="save", step=step, mark=mark, bytes=size, pin=pin, die_after=die_after
        )

    def end(self):
        self.process.communicate()
        assert self.process.returncode == 0

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _call(self, **order):
        print(json.dumps(order), file=self.process.stdin, flush=True)
        if not (line := self.process.stdout.readline()):
            raise Died(self.process.wait())
        answer = json.loads(line)
        if "error" in answer:
            raise Refused(answer["error"])
        return answer["result"]


class PythonSide:
    def __init__(self):
        import numpy as np

        self.weights = np.zeros(0, np.int32)

    def state_dict(self):
        return self.weights

    def load_state_dict(self, state):
        self.weights = state

    def open(self, at, keep):
        self.checkpoints = rankwise.Checkpoints(at, keep)
        self.checkpoints.track(self, "weights")

    def find(self, at):
        return describe(rankwise.Checkpoints.find_latest(at))

    def resume(self, step):
        found = describe(self.checkpoints.resume(step))
        assert not found or (self.weights == found["mark"]).all()
        return found

    def save(self, step, mark, bytes, pin, die_after):
        self.weights = self.weights.copy()
        self.weights.resize(bytes // 4)
        self.weights[:] = mark
        with self.checkpoints.save(step, pin) as folder:
            (folder / "inner").mkdir()
            (folder / "inner/mark").write_text(str(mark))


def describe(found):
    return found and {"step": found.step, "mark": int((found.path / "inner/mark").read_text())}


if __name__ == "__main__":
    sys.path.pop(0)
    import rankwise

    side = PythonSide()
    for line in sys.stdin:
        order = json.loads(line)
        try:
            answer = {"result": getattr(side, order.pop("verb"))(**order)}
        except rankwise.Error as error:
            answer = {"error": str(error)}
        print(json.dumps(answer), flush=True)
