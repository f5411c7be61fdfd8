"""A real local cluster, driven through scripts/cluster and kubectl."""

import base64
import contextlib
import json
import os
import ssl
import subprocess
import tempfile
import urllib.parse
import uuid
from pathlib import Path

import yaml
from harness.paths import REPO
from harness.waiting import wait_until


class Cluster:
    def __init__(self, name, **variables):
        self.name = name
        self.home = Path(f"/var/lib/rankwise-{name}")
        self.kubeconfig = self.home / "admin.conf"
        self.env = {
            **os.environ,
            "RANKWISE_CLUSTER": name,
            "KUBECONFIG": str(self.kubeconfig),
            **variables,
        }

    def script(self, name, *args):
        """Runs scripts/NAME on this cluster, such as script("cluster", "restart-api")."""
        return _run([REPO / "scripts" / name, *args], self.env)

    def is_up(self):
        return (
            _run([REPO / "scripts/cluster", "run", "true"], self.env, check=False).returncode == 0
        )

    def command(self, *args):
        """A command line that runs inside the cluster's network; pass it `env=self.env`."""
        return ["nsenter", f"--net={self._network}", *map(str, args)]

    def run(self, *args, input=None, check=True):
        return _run(self.command(*args), self.env, input, check)

    def kubectl(self, *args, input=None, check=True):
        return self.run("kubectl", *args, input=input, check=check)

    def admin_endpoint(self):
        """The API server's address, and a TLS context with the administrator's certificate."""
        config = yaml.safe_load(self.kubeconfig.read_text())
        cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        authority = base64.b64decode(cluster["certificate-authority-data"]).decode()
        tls = ssl.create_default_context(cadata=authority)
        with tempfile.NamedTemporaryFile(buffering=0) as identity:
            for part in ("client-certificate-data", "client-key-data"):
                identity.write(base64.b64decode(user[part]))
            tls.load_cert_chain(identity.name)
        return urllib.parse.urlsplit(cluster["server"]).netloc, tls

    @contextlib.contextmanager
    def inside(self):
        """Moves this thread, and whatever it starts, into the network of the cluster."""
        with open("/proc/thread-self/ns/net") as outside, open(self._network) as inside:
            os.setns(inside)
            try:
                yield self
            finally:
                os.setns(outside)

    @property
    def _network(self):
        return f"/proc/{(self.home / 'pid').read_text().strip()}/ns/net"


class Namespace:
    """kubectl within one namespace."""

    def __init__(self, cluster, name):
        self.cluster = cluster
        self.name = name

    @classmethod
    @contextlib.contextmanager
    def temporary(cls, cluster):
        namespace = cls(cluster, f"test-{uuid.uuid4().hex[:8]}")
        cluster.kubectl("create", "namespace", namespace.name)
        # Pods are refused until it exists; the controller manager may have made it already.
        namespace.kubectl("create", "serviceaccount", "default", check=False)
        try:
            yield namespace
        finally:
            cluster.kubectl("delete", "namespace", namespace.name, "--wait=false")

    def kubectl(self, *args, input=None, check=True):
        return self.cluster.kubectl("--namespace", self.name, *args, input=input, check=check)

    def apply(self, *objects, check=True):
        items = {"apiVersion": "v1", "kind": "List", "items": objects}
        return self.kubectl("apply", "-f", "-", input=json.dumps(items), check=check)

    def get(self, *args):
        return json.loads(self.kubectl("get", *args, "-o", "json").stdout)

    def status(self, job):
        return self.get("tj", job).get("status", {})

    def pods(self, job):
        return self.get("pods", "-l", f"rankwise.dev/job={job}")["items"]

    def logs(self, job):
        selector = f"rankwise.dev/job={job}"
        return self.kubectl("logs", "-l", selector, "--tail=-1", check=False).stdout

    def live_pod(self, job, node_rank):
        """The newest pod of that node rank."""
        labels = f"rankwise.dev/job={job},rankwise.dev/node-rank={node_rank}"
        return self.get("pods", "-l", labels, "--sort-by=.metadata.creationTimestamp")["items"][-1]

    def evict(self, pod, check=True):
        """As `kubectl drain` does."""
        name = pod["metadata"]["name"]
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        path = f"/api/v1/namespaces/{self.name}/pods/{name}/eviction"
        self.kubectl("create", "--raw", path, "-f", "-", input=json.dumps(eviction), check=check)

    def await_end(self, job, timeout=150):
        """The job's status once it has succeeded or failed."""
        return wait_until(
            lambda: self.status(job),
            lambda status: status.get("phase") in ("Succeeded", "Failed"),
            timeout=timeout,
        )


def _run(command, env, input=None, check=True):
    result = subprocess.run(command, env=env, input=input, capture_output=True, text=True)
    assert not check or result.returncode == 0, f"{command}:\n{result.stdout}{result.stderr}"
    return result
