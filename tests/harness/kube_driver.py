"""The C++ Kubernetes client, called from Python through tests/process/kube/driver.cpp."""

import json
import os
import subprocess

from harness.paths import BUILD

TRANSPORTS = ["cpprest", "curl"]


class ClientError(Exception):
    def __init__(self, error, message, code=None):
        super().__init__(f"{error}: {message}")
        self.code = code


class Driver:
    """`driver.get(name="x")` runs that verb on ConfigMaps, and returns or raises its outcome."""

    def __init__(self, prefix=(), variables=None):
        environment = {k: v for k, v in os.environ.items() if "proxy" not in k.lower()}
        self.process = subprocess.Popen(
            [*prefix, BUILD / "tests/kube_driver"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**environment, **(variables or {})},
            text=True,
        )

    def __getattr__(self, verb):
        def call(**arguments):
            command = json.dumps({"verb": verb, **arguments}, default=str)
            print(command, file=self.process.stdin, flush=True)
            answer = json.loads(self.process.stdout.readline())
            if "error" in answer:
                raise ClientError(**answer)
            return answer["result"]

        return call

    def __enter__(self):
        return self

    def __exit__(self, *_):
        was_killed = self.process.returncode is not None
        self.process.stdin.close()
        try:
            assert self.process.wait(timeout=30) == 0 or was_killed
        finally:
            self.process.kill()
            self.process.stdout.close()
