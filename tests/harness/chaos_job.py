"""A TrainingJob that runs chaos_trainer.py, and what the chaos test asks of it."""

import functools
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness.host_pods import host_pod_spec, training_job
from harness.waiting import wait_until

TRAINER = Path(__file__).with_name("chaos_trainer.py")
# Every node of a local cluster has this small disk.
SHARED_DISK = "/run/shared"


@functools.cache
def undisturbed(framework, ranks):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "finish").touch()
        launcher = ["rankwise", "run", f"--nproc-per-node={ranks}"]
        subprocess.run([*launcher, sys.executable, TRAINER, folder, framework], check=True)
        return np.load(Path(folder, "result.npz"))["weights"]


class ChaosJob:
    def __init__(self, namespace, folder, framework, storage, variables=None, **spec):
        self.namespace, self.folder, self.name = namespace, folder, folder.name
        self.framework, self.spec = framework, spec
        folder.mkdir()
        variables = {"RANKWISE_PEER_TIMEOUT": 8, "OMP_NUM_THREADS": 1, **(variables or {})}
        command = ["python", TRAINER, folder, framework, storage]
        pod = host_pod_spec(command, folder, SHARED_DISK, env=variables)
        pod["terminationGracePeriodSeconds"] = 10
        namespace.apply(training_job(self.name, pod, **spec))

    def position(self):
        """Its attempt, and its turns in that."""
        at = self.folder / "at"
        return tuple(map(int, at.read_text().split())) if at.exists() else (-1, 0)

    def await_training(self, timeout=400):
        """Until it has made a few steps from now."""
        attempt, turns = self.position()
        try:
            wait_until(
                self.position, lambda now: now > (attempt, turns + 2) and now[1] > 2, timeout
            )
        except AssertionError as error:
            error.add_note(self.describe())
            raise

    def describe(self):
        status, logs = self.namespace.status(self.name), self.namespace.logs(self.name)
        return f"{self.name}: {status}\n{logs[-6000:]}"

    def assert_ends_unharmed(self):
        (self.folder / "finish").touch()
        status = self.namespace.await_end(self.name, timeout=400)
        assert status["phase"] == "Succeeded", self.describe()
        assert not (self.folder / "mixed-attempts").exists()
        result = np.load(self.folder / "result.npz")
        assert (result["seen"] == 1).all()
        expected = undisturbed(
            self.framework, self.spec["nodes"] * self.spec.get("processesPerNode", 1)
        )
        np.testing.assert_allclose(
            result["weights"], expected, rtol=0, atol=1e-9 * ("elastic" in self.spec)
        )
        return status
