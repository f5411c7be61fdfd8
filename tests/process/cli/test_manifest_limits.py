"""A manifest beyond a limit is refused by name, in little memory and time."""

import resource
import subprocess

import pytest
from harness.paths import IS_SANITIZED
from harness.plugin import PLUGIN

MIB = 2**20


def cap_resources():
    seconds = 60 if IS_SANITIZED else 10
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
    if not IS_SANITIZED:  # sanitizers reserve terabytes
        resource.setrlimit(resource.RLIMIT_AS, (512 * MIB, 512 * MIB))


def alias_tower(level):
    """60 anchors, each of which is `level` with @ as an alias of the one before."""
    levels = [f"a{i + 1}: &a{i + 1} {level.replace('@', f'*a{i}')}\n" for i in range(60)]
    return "a0: &a0 {x: 1}\n" + "".join(levels)


DEEP = "nest deeper than 64"
LARGE = "exceeds 500000 values or 32 MiB"
DENSE = "more than 1000000 opening brackets, commas and colons"
CASES = {
    "size": (lambda: "#" * (8 * MIB + 1), 2, "larger than the limit of 8192 KiB"),
    "nested blocks": (lambda: "- " * (3 * MIB), 1, DEEP),
    "nested brackets": (lambda: "[" * 1_000_000, 1, DEEP),
    "nested JSON": (lambda: '{"a":' * 100_000 + "1" + "}" * 100_000, 1, DEEP),
    "nested aliases": (lambda: alias_tower("[[@]]"), 1, DEEP),
    "only brackets": (lambda: "[" * (8 * MIB), 1, DENSE),
    "long JSON list": (lambda: '{"a":[' + "1," * (3 * MIB) + "1]}", 1, DENSE),
    "long block list": (lambda: "- a\n" * (2 * MIB), 1, LARGE),
    "multiplying aliases": (lambda: alias_tower("[@, @, @]"), 1, LARGE),
    "multiplying merges": (lambda: alias_tower("{<<: [@, @, @]}"), 1, LARGE),
    "aliases of long text": (lambda: f"a: &a {'x' * MIB}\nb:\n" + "- *a\n" * 10_000, 1, LARGE),
}


@pytest.mark.parametrize("case", CASES)
def test_a_manifest_beyond_a_limit_is_refused_cheaply(case, tmp_path):
    make_text, code, cause = CASES[case]
    manifest = tmp_path / "job.yaml"
    manifest.write_text(make_text())
    result = subprocess.run(
        [PLUGIN, "validate", "-f", manifest],
        preexec_fn=cap_resources,
        capture_output=True,
        text=True,
    )
    assert result.returncode == code, result.stderr
    assert str(manifest) in result.stderr and cause in result.stderr
