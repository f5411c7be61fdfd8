"""A TrainingJob that runs toy_trainer.py, and what a test asks of it."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from harness.host_pods import host_pod_spec, training_job
from harness.paths import BUILD
from harness.waiting import wait_until

import rankwise

TRAINER = Path(__file__).with_name("toy_trainer.py")


class ToyJob:
    def __init__(self, namespace, folder, steps=600, pod=None, runtime=BUILD, **spec):
        """`runtime` is the build whose Python package it imports."""
        self.namespace, self.folder, self.steps = namespace, folder, steps
        self.name = folder.name
        self.world_size = spec.get("nodes", 1) * spec.get("processesPerNode", 1)
        folder.mkdir()
        command = ["python", TRAINER, folder, steps]
        self.variables = {"PYTHONPATH": str(runtime / "python")}
        other_source = [] if runtime == BUILD else [runtime.parent]
        variables = {"RANKWISE_PEER_TIMEOUT": 8, **self.variables}
        pod_spec = host_pod_spec(command, folder, *other_source, env=variables)
        pod_spec |= {"terminationGracePeriodSeconds": 10, **(pod or {})}
        namespace.apply(training_job(self.name, pod_spec, **spec))

    def status(self):
        return self.namespace.status(self.name)

    def latest(self):
        return rankwise.Checkpoints.find_latest(self.folder / "checkpoints")

    def await_save(self, after_run=-1, timeout=150):
        """The latest checkpoint, once a run after that one has saved."""
        try:
            return wait_until(self.latest, lambda c: c and c.run > after_run, timeout)
        except AssertionError as error:
            error.add_note(f"{self.status()}\n{self.namespace.logs(self.name)[-4000:]}")
            raise

    def finish(self):
        """Lets it run to its end. Returns its status and what it learnt."""
        (self.folder / "finish").touch()
        status = self.namespace.await_end(self.name)
        assert status["phase"] == "Succeeded", f"{status}\n{self.namespace.logs(self.name)}"
        assert not (self.folder / "mixed-attempts").exists()
        return status, np.load(self.folder / "result.npz")

    def finish_unharmed(self):
        """Also checks that it ends with the weights of an undisturbed run. Returns its status."""
        status, result = self.finish()
        calm = self.folder / "undisturbed"
        calm.mkdir()
        (calm / "finish").touch()
        launcher = ["rankwise", "run", "--nproc-per-node", str(self.world_size)]
        command = [*launcher, sys.executable, TRAINER, calm, str(self.steps)]
        subprocess.run(command, env=os.environ | self.variables, check=True)
        assert result["weights"].tobytes() == np.load(calm / "result.npz")["weights"].tobytes()
        return status
