import os
import subprocess
import sys
import textwrap

import pytest

import rankwise


@pytest.fixture(scope="session")
def pool():
    return rankwise.WorkerPool(2)


@pytest.fixture(params=["no workers", "two workers"])
def workers(request, pool):
    return pool if request.param == "two workers" else None


@pytest.fixture
def start_script(tmp_path):
    """Starts a script that has no main guard, in a process group of its own."""
    started = []

    def start(source, prefix=(), **variables):
        path = tmp_path / f"script{len(started)}.py"
        path.write_text(textwrap.dedent(source))
        process = subprocess.Popen(
            [*prefix, sys.executable, path],
            env={**os.environ, **variables},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def run_script(start_script):
    def run(source, **options):
        process = start_script(source, **options)
        output = process.communicate()[0]
        assert process.returncode == 0, output
        return output

    return run
