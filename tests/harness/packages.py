"""Using a package as its user would: outside the checkout, with none of it on any path."""

import os
import shutil
import subprocess

from harness.paths import BUILD, REPO

VERSION = (REPO / "VERSION").read_text().strip()
TRAINED = f"{VERSION} 2 ranks learnt 3\n"


def attempt(*command, cwd=None, **variables):
    env = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "RANKWISE_BUILD_DIR")}
    env["PATH"] = ":".join(p for p in env["PATH"].split(":") if p != str(BUILD / "bin"))
    env.update({name: str(value) for name, value in variables.items()})
    return subprocess.run(list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True)


def run(*command, **options):
    result = attempt(*command, **options)
    assert result.returncode == 0, result.stdout[-5000:] + result.stderr[-5000:]
    return result.stdout


def copy_consumer(folder):
    """A user's project, with the tokens.bin that it trains on."""
    shutil.copytree(REPO / "tests/packages/consumer", folder)
    (folder / "tokens.bin").write_bytes(bytes(range(0, 3 * 81, 3)))
    return folder
