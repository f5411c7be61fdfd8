"""The size of a real report of a million steps and 1,000 failures, and the time to draw it."""

import statistics
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))
from harness.browser import opened
from harness.launches import Launches

RANK = """
import sys, time, rankwise
state = rankwise.ProcessState()
for step in range(1000 * state.attempt + 1, 1000 * state.attempt + 1001):
    state.report(step, 1_001_000, loss=step ** -0.3)
time.sleep(0.05)
if state.attempt < 1000:
    sys.exit("a line of a long traceback\\n" * 100 + f"cause {state.attempt}.")
"""
FLAGS = ["--max-restarts=1000", "--max-backoff=0", "--preload=rankwise"]

with Launches.temporary() as launches:
    script, page = launches.folder / "train.py", launches.folder / "page.html"
    script.write_text(RANK)
    node = launches.run(*FLAGS, "--report", page, sys.executable, script)
    node.process.wait(900)
    node.finish()
    views = [opened(page) for _ in range(3)]
    assert not views[0]["errors"] and all(f"cause {n}." in views[0]["text"] for n in range(1000))
    drawn = statistics.median(view["milliseconds"] for view in views)
    print(f"{page.stat().st_size / 1e6:.2f} MB (target: under 2), drawn after {drawn:.0f} ms")
