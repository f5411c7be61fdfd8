"""`tidy.py BUILD FILE...`: runs clang-tidy on each file that changed since it last passed."""

import functools
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

REPO = Path(__file__).resolve().parent.parent
PASSED = Path(os.environ["RANKWISE_CACHE"]) / "tidy"
TIDY = ["clang-tidy-19", "--quiet", "--extra-arg=-Wno-unknown-warning-option"]


def inputs_by_source(build: Path) -> dict[str, list[str]]:
    """What the compiler read for each source file, as Ninja recorded it."""
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    inputs = {}
    for block in listing.split("\n\n"):
        paths = [os.path.normpath(build / line.strip()) for line in block.splitlines()[1:]]
        if paths:
            inputs[paths[0]] = paths
    return inputs


@functools.cache
def digest(path: str) -> bytes:
    return hashlib.sha256(Path(path).read_bytes()).digest()


def passes(build: Path, entry: dict[str, str], inputs: list[str] | None) -> bool:
    key = hashlib.sha256(entry["command"].replace(str(REPO), "").encode())
    for path in [str(REPO / ".clang-tidy"), *(inputs or [])]:
        key.update(digest(path))
    stamp = PASSED / key.hexdigest()
    if inputs and stamp.exists():
        return True
    result = subprocess.run([*TIDY, "-p", build, entry["file"]], capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    stamp.touch()
    return True


def main() -> int:
    build = Path(sys.argv[1])
    wanted = {os.path.abspath(name) for name in sys.argv[2:]}
    commands = json.loads((build / "compile_commands.json").read_text())
    entries = {entry["file"]: entry for entry in commands if entry["file"] in wanted}
    inputs = inputs_by_source(build)
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda f: passes(build, entries[f], inputs.get(f)), entries))
    print(f"clang-tidy: {sum(results)} of {len(results)} files are clean")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
