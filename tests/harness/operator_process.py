"""rankwise-operator as a process beside a control plane, and the stand-in for its kubelets."""

import datetime
import re
import ssl
import subprocess
import tempfile
import urllib.error
import urllib.request
from pathlib import Path

from harness.host_pods import training_job
from harness.paths import BUILD, REPO
from harness.waiting import wait_until

CHART = REPO / "charts/rankwise"
IMAGE = "testbed.local/busybox:1"
FOREVER = "trap 'exit 0' TERM; sleep 1000 & wait"
_ANY_CERTIFICATE = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
_ANY_CERTIFICATE.check_hostname, _ANY_CERTIFICATE.verify_mode = False, ssl.CERT_NONE
_OPENER = urllib.request.build_opener(
    urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=_ANY_CERTIFICATE)
)


def shell_job(name, script, *, pod=None, container=None, **spec):
    """A TrainingJob whose ranks run `script` in busybox."""
    trainer = {"name": "trainer", "image": IMAGE, "command": ["sh", "-c", script]}
    pod_spec = {"terminationGracePeriodSeconds": 2, **(pod or {})}
    pod_spec["containers"] = [{**trainer, **(container or {})}, *pod_spec.get("containers", [])]
    return training_job(name, pod_spec, **spec)


class OperatorProcess:
    """`through` is the cluster or a Proxy."""

    def __init__(self, cluster, through, *flags):
        self._cluster = cluster
        self._log = tempfile.NamedTemporaryFile("a")  # noqa: SIM115
        self._command = cluster.command(BUILD / "bin/rankwise-operator", *flags)
        self._env = {**cluster.env, "KUBECONFIG": str(through.kubeconfig)}

    def start(self):
        self.process = subprocess.Popen(self._command, env=self._env, stderr=self._log)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.kill()
        self.start()

    def log(self):
        return Path(self._log.name).read_text()

    def port(self):
        """With --http-port=0."""
        return int(wait_until(lambda: re.findall(r"probes on port (\d+)", self.log()))[-1])

    def http(self, path, token=None, scheme="http"):
        """The status and the body."""
        port = self.port()
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        request = urllib.request.Request(f"{scheme}://127.0.0.1:{port}{path}", headers=headers)
        try:
            with self._cluster.inside(), _OPENER.open(request) as answer:
                return answer.status, answer.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, kind, error, traceback):
        self.kill()
        if error is not None:
            error.add_note(f"the operator's log:\n{self.log()[-4000:]}")
        self._log.close()


def start_pod(space, name):
    """Binds a pod and reports it running, as a scheduler and a kubelet would."""
    target = {"kind": "Node", "name": "nowhere"}
    space.create("pods", {"metadata": {"name": name}, "target": target}, f"{name}/binding")
    _report(space, name, "Running", {"running": {}})


def end_pod(space, name, code):
    now = datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    ended = {"exitCode": code, "reason": "Error", "finishedAt": now}
    _report(space, name, "Failed" if code else "Succeeded", {"terminated": ended})


def _report(space, name, phase, state):
    container = {"name": "trainer", "image": IMAGE, "imageID": "", "restartCount": 0}
    container |= {"ready": phase == "Running", "state": state}
    status = {"phase": phase, "containerStatuses": [container]}
    space.patch("pods", f"{name}/status", {"status": status})
