"""`run.py [NAME...]`: runs each tests/bench/*/bench_NAME.py, one after another."""

import subprocess
import sys
from pathlib import Path

scripts = {
    path.stem.removeprefix("bench_"): path
    for path in sorted(Path(__file__).parent.glob("*/bench_*.py"))
}
names = sys.argv[1:] or list(scripts)
if unknown := set(names) - set(scripts):
    sys.exit(f"no benchmark named {', '.join(sorted(unknown))}; there are: {', '.join(scripts)}")
failed = []
for name in names:
    print(f"\n## {name}\n", flush=True)
    if subprocess.run([sys.executable, scripts[name]]).returncode != 0:
        failed.append(name)
sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
