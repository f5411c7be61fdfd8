"""`rankwise run --report`, in a real browser."""

import sys

from harness.browser import opened

MARKUP = "</pre></script><img src=x onerror=document.title=1><!-- &lt;"


def test_the_page_shows_the_run_and_keeps_its_output_as_text(launches):
    script = launches.folder / "<b>train.py"
    script.write_text(f"""
import sys, time, rankwise
state = rankwise.ProcessState()
for step in range(1, 26):
    time.sleep(0.1)
    state.report(step, 25, loss=1 / step)
if state.attempt == 0:
    sys.stdout.buffer.write(b"\\xff\\x1b[2J")
    sys.exit({MARKUP!r})
""")
    page = launches.folder / "page.html"
    launches.run("--max-restarts=1", "--report", page, sys.executable, script).finish()
    shown = opened(page)
    assert (shown["errors"], shown["title"]) == ([], str(script))
    assert MARKUP in shown["text"] and "img" not in shown["tags"]
    for part in ("Succeeded", "25 of 25", "Repeated steps", "Error in attempt 0", "exit code 1"):
        assert part in shown["text"]
    assert shown["charts"]["timeline"] == 2
    assert shown["charts"]["loss"] >= 2 and shown["charts"]["pace"] >= 1


def test_a_page_that_cannot_be_written_is_refused_before_the_run(launches):
    node = launches.run("--report", launches.folder / "no/page.html", "touch", "ran")
    assert "cannot write" in node.finish(1) and not (launches.folder / "ran").exists()
