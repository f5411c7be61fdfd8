"""A loss that stops being finite, with --non-finite-steps."""

import pytest
from harness.snapshots import resumes, script

# As with a gradient that overflows: step BAD has a finite loss, and ruins the weights.
TRAINS = """
class Weights:
    value = np.zeros(1000)
    def state_dict(self): return self.value
    def load_state_dict(self, value): self.value = value

def train(keep_state, is_ruined, every=1, **options):
    weights, checkpoints = Weights(), rankwise.Checkpoints(**options)
    checkpoints.track(weights, "weights")
    saved = checkpoints.resume()
    first = saved.step if saved else 0
    with open("resumes", "a") as resumes:
        resumes.write(f"{ATTEMPT} {RANK} {first} {saved and saved.source}\\n")
    for step in range(first + 1, 41):
        loss = weights.value.sum()
        weights.value = weights.value + (np.nan if is_ruined(step) else 1)
        if step % every == 0:
            state.report(step, loss=loss)
        keep_state(checkpoints, step)
    assert weights.value[0] == 40

def snapshot(checkpoints, step):
    checkpoints.snapshot(step)

def save(checkpoints, step):
    with checkpoints.save(step):
        pass

def once_at(bad):
    return lambda step: step == bad and ATTEMPT == 0 and state.is_last_process
"""


def run(launches, call, *flags):
    name = script(launches, TRAINS + call)
    return launches.nodes(
        2, "--max-restarts=4", "--max-backoff=0", "--non-finite-steps=3", *flags, name
    )


@pytest.mark.parametrize(
    ("call", "resumed"),
    [
        ("train(snapshot, once_at(20), directory=None, snapshot_every=1)", (19, "memory")),
        ("train(snapshot, once_at(20), directory='c', snapshot_every=1, persist_seconds=0)", None),
        ("train(snapshot, once_at(17), every=5, directory=None, snapshot_every=1)", (10, "memory")),
        ("train(save, once_at(20), directory='c', keep=1)", (19, "storage")),
        ("train(snapshot, once_at(1), directory=None, snapshot_every=1)", (0, "None")),
    ],
)
def test_the_job_goes_back_to_before_the_cause(launches, call, resumed):
    outputs = [node.finish() for node in run(launches, call)]
    assert "rank 1 on node 1 reported a loss that stopped being finite" in outputs[0]
    starts = resumes(launches)
    assert len(starts) == 2
    # A snapshot that is being written keeps its memory, in place of a later one.
    assert starts[1] == [resumed] * 2 if resumed else 0 < starts[1][0][0] < 20


def test_a_later_fault_resumes_from_the_new_steps_and_never_from_the_ruined(launches):
    call = """
def save_rarely(checkpoints, step):
    if step in (10, 20, 30) and (ATTEMPT, step) != (1, 20):
        save(checkpoints, step)
    if (ATTEMPT, step) in ((1, 25), (2, 35)):
        die()
train(save_rarely, once_at(20), directory="c")
"""
    for node in run(launches, call):
        node.finish()
    assert [starts[0][0] for starts in resumes(launches).values()] == [0, 10, 10, 30]


def test_a_recurrence_at_the_same_step_ends_the_job(launches):
    call = "train(snapshot, lambda step: step == 20, directory=None, snapshot_every=1)"
    for node in run(launches, call):
        assert "finite at step 21, as it did before the job was rolled back" in node.finish(1)
    assert len(resumes(launches)) == 2


def test_short_bursts_and_placeholders_are_no_failure(launches):
    name = script(
        launches,
        """
        for step in range(1, 20):
            state.report(step, loss=np.nan if step % 3 else 1, best_loss=np.inf, accuracy=np.nan)
    """,
    )
    launches.run("--non-finite-steps=3", name).finish()


def test_a_script_that_swallows_the_error_has_still_failed(launches):
    name = script(
        launches,
        """
        try:
            state.report(1, loss=np.inf)
        except rankwise.Error as error:
            print(error)
    """,
    )
    assert "loss is inf, and has not been finite since step 1" in launches.run(
        "--non-finite-steps=1", name
    ).finish(1)
