"""`tidy.py BUILD FILE...`: runs clang-tidy on each file that changed since it last passed.

Nearly all of clang-tidy's time goes to the standard headers, so the files of one folder are checked
as one translation unit. A file that fails there is checked again alone, and that verdict counts.
"""

import functools
import hashlib
import itertools
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

REPO = Path(__file__).resolve().parent.parent
CONFIG = REPO / ".clang-tidy"
PASSED = Path(os.environ["RANKWISE_CACHE"]) / "tidy"
TIDY = ["clang-tidy-19", "--quiet", f"--config-file={CONFIG}"]


@dataclass(frozen=True)
class Source:
    flags: tuple[str, ...]
    path: Path
    # Names everything that the verdict depends on; None for a file that was never compiled.
    stamp: Path | None


def inputs_by_source(build: Path) -> dict[Path, list[Path]]:
    """What the compiler read for each source file, as Ninja recorded it."""
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    blocks = (block.splitlines()[1:] for block in listing.split("\n\n") if "(VALID)" in block)
    inputs = ([resolve(build, line.strip()) for line in lines] for lines in blocks)
    return {paths[0]: paths for paths in inputs if paths}


@functools.cache
def resolve(folder: Path, name: str) -> Path:
    return Path(os.path.normpath(folder / name))


@functools.cache
def digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def describe(command: str, path: Path, inputs: list[Path] | None) -> Source:
    words = shlex.split(command)
    flags = tuple(words[1 : words.index("-o")])
    if inputs is None:
        return Source(flags, path, None)
    key = hashlib.sha256(" ".join(flags).replace(str(REPO), "").encode())
    key.update(b"".join(map(digest, [CONFIG, *inputs])))
    return Source(flags, path, PASSED / key.hexdigest())


def run_tidy(sources: list[Source]) -> subprocess.CompletedProcess[str]:
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as unit:
        unit.writelines(f'#include "{source.path}"  // NOLINT\n' for source in sources)
        unit.flush()
        flags = [*sources[0].flags, "-Wno-unknown-warning-option"]
        return subprocess.run([*TIDY, unit.name, "--", *flags], capture_output=True, text=True)


def count_failures(sources: list[Source]) -> int:
    result = run_tidy(sources)
    if result.returncode == 0:
        for source in sources:
            if source.stamp:
                source.stamp.touch()
        return 0
    if len(sources) == 1:
        print(result.stdout or result.stderr, flush=True)
        return 1
    named = set(re.findall(r"^(.+?):\d+:\d+: error", result.stdout, re.MULTILINE))
    blamed = [source for source in sources if str(source.path) in named]
    if len(blamed) in (0, len(sources)):
        blamed = sources[::2]
    return count_failures(blamed) + count_failures([s for s in sources if s not in blamed])


def main() -> int:
    build = Path(sys.argv[1])
    wanted = {os.path.abspath(name) for name in sys.argv[2:]}
    database = json.loads((build / "compile_commands.json").read_text())
    commands = {Path(row["file"]): row["command"] for row in database if row["file"] in wanted}
    inputs = inputs_by_source(build)
    sources = [describe(command, path, inputs.get(path)) for path, command in commands.items()]

    def unit_of(source: Source) -> tuple[Path, tuple[str, ...]]:
        return source.path.parent, source.flags

    changed = sorted((s for s in sources if not (s.stamp and s.stamp.exists())), key=unit_of)
    units = [list(unit) for _, unit in itertools.groupby(changed, unit_of)]
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = sum(pool.map(count_failures, units))
    print(f"clang-tidy: {len(sources) - failures} of {len(sources)} files are clean")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
