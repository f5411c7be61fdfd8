"""Requests straight to a cluster's API server, at a hundredth of the cost of running kubectl."""

import contextlib
import http.client
import json
import threading
import time
import uuid

from harness.waiting import wait_until

GROUPS = {
    "trainingjobs": "apis/rankwise.dev/v1alpha1",
    "jobs": "apis/batch/v1",
    "leases": "apis/coordination.k8s.io/v1",
    "networkpolicies": "apis/networking.k8s.io/v1",
}


class ApiError(Exception):
    def __init__(self, code, message):
        super().__init__(message)
        self.code = code


class Api:
    """Acts as the administrator. Each thread has a connection of its own."""

    def __init__(self, cluster):
        self.cluster = cluster
        self._address, self._tls = cluster.admin_endpoint()
        self.reconnect()

    def reconnect(self):
        """For after a restart of the API server."""
        self._local = threading.local()

    def request(self, method, path, body=None):
        # The server closes a connection that has been idle for 90 s.
        if time.monotonic() > getattr(self._local, "fresh_until", 0):
            if hasattr(self._local, "connection"):
                self._local.connection.close()
            connection = http.client.HTTPSConnection(self._address, context=self._tls, timeout=120)
            with self.cluster.inside():
                connection.connect()
            self._local.connection = connection
        self._local.fresh_until = time.monotonic() + 45
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        self._local.connection.request(method, path, data, {"Content-Type": kind})
        answer = self._local.connection.getresponse()
        content = answer.read()
        if answer.status >= 300:
            raise ApiError(answer.status, content.decode().replace('\\"', '"'))
        return content

    def await_served(self, resource):
        """Until the CRD of `group/version/plural` is in force."""

        def answer():
            with contextlib.suppress(ApiError):
                return self.request("GET", f"/apis/{resource}")

        wait_until(answer)

    def new_namespace(self, labels=None):
        name = f"test-{uuid.uuid4().hex[:8]}"
        self.request("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
        space = Space(self, name)
        try:  # pods are refused until it exists
            space.create("serviceaccounts", {"metadata": {"name": "default"}})
        except ApiError as error:
            assert error.code == 409
        return space

    @contextlib.contextmanager
    def temporary_namespace(self):
        space = self.new_namespace()
        try:
            yield space
        finally:
            space.remove()


class Space:
    """One namespace. A kind is its plural, or `group/version/plural` for one not in GROUPS."""

    def __init__(self, api, name):
        self.api = api
        self.name = name

    def path(self, kind, rest=""):
        group, _, plural = kind.rpartition("/")
        prefix = f"apis/{group}" if group else GROUPS.get(kind, "api/v1")
        separator = "/" if rest and not rest.startswith("?") else ""
        return f"/{prefix}/namespaces/{self.name}/{plural}{separator}{rest}"

    def call(self, method, kind, rest="", body=None):
        return json.loads(self.api.request(method, self.path(kind, rest), body))

    def create(self, kind, body, rest=""):
        return self.call("POST", kind, rest, body)

    def get(self, kind, name):
        return self.call("GET", kind, name)

    def list(self, kind):
        return self.call("GET", kind)["items"]

    def patch(self, kind, name, body):
        return self.call("PATCH", kind, name, body)

    def delete(self, kind, name="", **options):
        return self.call("DELETE", kind, name, options)

    def evict(self, pod):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
        self.create("pods", eviction, f"{pod}/eviction")

    def kubectl(self, *args, **options):
        return self.api.cluster.kubectl("--namespace", self.name, *args, **options)

    def submit(self, manifest):
        return JobHandle(self, self.create("trainingjobs", manifest)["metadata"]["name"])

    def remove(self):
        self.api.request("DELETE", f"/api/v1/namespaces/{self.name}")


class JobHandle:
    def __init__(self, space, name):
        self.space = space
        self.name = name

    def get(self):
        return self.space.get("trainingjobs", self.name)

    def status(self):
        return self.get().get("status", {})

    def edit(self, **spec):
        return self.space.patch("trainingjobs", self.name, {"spec": spec})

    def pods(self):
        """By name."""
        pods = self.space.call("GET", "pods", f"?labelSelector=rankwise.dev/job={self.name}")
        return {pod["metadata"]["name"]: pod for pod in pods["items"]}

    def log(self, pod):
        return self.space.api.request("GET", self.space.path("pods", f"{pod}/log")).decode()

    def events(self):
        """The messages of each reason."""
        found = {}
        query = f"?fieldSelector=involvedObject.kind=TrainingJob,involvedObject.name={self.name}"
        for event in self.space.call("GET", "events", query)["items"]:
            found.setdefault(event["reason"], []).append(event["message"])
        return found

    def await_status(self, **wanted):
        """A value must be equal; a function must accept it."""

        def accept(status):
            return all(
                key in status and (want(status[key]) if callable(want) else status[key] == want)
                for key, want in wanted.items()
            )

        return wait_until(self.status, accept, timeout=150)

    def await_end(self):
        return self.await_status(phase=lambda phase: phase in ("Succeeded", "Failed"))

    def await_message(self, text):
        return self.await_status(message=lambda message: text in message)

    def await_running(self, number):
        return self.await_status(phase="Running", set=lambda record: record["number"] == number)

    def await_attempt(self, attempt):
        """Until its ranks run, and the operator knows that the agents have their roster."""
        return self.await_status(
            phase="Running", attempt=attempt, set=lambda record: record["roster"].get("taken")
        )

    def await_pods(self, *names):
        """Until exactly these exist."""
        return wait_until(self.pods, lambda pods: set(pods) == set(names), timeout=150)
