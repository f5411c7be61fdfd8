"""`rankwise run --report`, in a real browser; and the slowest rank under DDP."""

import sys

from harness.browser import opened
from harness.launches import ask_coordinator
from harness.waiting import wait_until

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


def test_a_rank_that_computes_slowly_is_named_though_ddp_makes_all_steps_equal(launches):
    script = launches.folder / "train.py"
    script.write_text("""
import itertools, time, torch, rankwise
state = rankwise.ProcessState()
torch.distributed.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8))
optimizer = torch.optim.SGD(model.parameters(), lr=0.0)
for step in itertools.count(1):
    loss = model(torch.ones(8)).sum()
    time.sleep(0.15 if state.rank == 1 else 0.05)
    loss.backward()
    optimizer.step()
    state.report(step)
""")
    launches.pod(0, 1, "--", sys.executable, script, processes=2)

    def progress():
        try:
            return ask_coordinator(launches.agent_port).get("progress", {})
        except ConnectionRefusedError:
            return {}

    assert wait_until(progress, lambda now: now.get("step", 0) > 40)["slowestRank"] == 1
