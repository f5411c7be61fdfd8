"""Members that give up their node ranks, with the test in the operator's place."""

import pytest
from harness.members import Members
from harness.snapshots import resumes, script
from harness.waiting import wait_until

# Each rank holds rows of one array, as under FSDP. Only a stop and a resize take a snapshot.
SHARDED = """
import torch, rankwise.torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor
state.should_stop()
rankwise.torch.init_process_group("gloo")
assert os.environ["NNODES"] == os.environ["WORLD_SIZE"] == sys.argv[1] == str(state.num_nodes)
whole = torch.arange(70_000.0).reshape(700, 100)
rows = distribute_tensor(whole, init_device_mesh("cpu", (state.world_size,)), [Shard(0)])
model = torch.nn.ParameterDict({"rows": torch.nn.Parameter(rows, requires_grad=False)})
checkpoints = rankwise.Checkpoints(None, snapshot_every=10**6)
checkpoints.track(model, "model")
saved = checkpoints.resume()
step = saved.step if saved else 0
assert model["rows"].full_tensor().equal(whole + step)
with open("resumes", "a") as resumes:
    resumes.write(f"{ATTEMPT} {RANK} {step} {saved and saved.source}\\n")
while True:
    model["rows"].add_(1)
    state.report(step := step + 1)
    stopping = state.should_stop()
    checkpoints.snapshot(step)
    if stopping:
        sys.exit(print("stopped after", step))
    if state.is_main_process:
        mark(f"trains-{ATTEMPT}")
    time.sleep(0.02)
"""


def start(launches, nodes):
    command = ["--preload=torch", script(launches, SHARDED), "<rankwise-nodes>"]
    return Members(launches, nodes, *command, elastic=True)


def assert_no_step_was_repeated(launches, agent, attempt):
    launches.marked(f"trains-{attempt}")
    step = wait_until(lambda: resumes(launches).get(attempt))[0][0]
    assert f"stopped after {step}\n" in agent.output()


def test_neighbours_that_leave_together_hand_over_their_shards(launches):
    job = start(launches, 4)
    job.hand_over([0], term=1, nodes=4)
    launches.marked("trains-0")

    job.hand_over([0], term=2, nodes=1, spares=[1, 2, 3], former=[1, 2, 3])
    assert_no_step_was_repeated(launches, job.agents[3], 1)
    wait_until(lambda: not job.presence().get("sparesHoldSnapshots"))

    job.hand_over([0], term=3, nodes=3, replaced={1: 3}, spares=[1])
    assert_no_step_was_repeated(launches, job.agents[0], 2)


def test_a_lone_member_hands_over_to_its_successor(launches):
    job = start(launches, 1)
    job.await_spare(job.add(), nodes=1)
    launches.marked("trains-0")

    switch = {"nodes": 1, "replaced": {0: 1}, "spares": [0], "former": [0]}
    job.hand_over([0], term=2, **switch)
    wait_until(lambda: not job.presence().get("hasRanks"))
    job.hand_over([1, 0], term=3, coordinator=1, **switch)
    assert_no_step_was_repeated(launches, job.agents[0], 1)
    assert resumes(launches)[1][0][1] == "peer"


@pytest.mark.parametrize(
    "keep", ["Trainer().train(1)", "with Trainer('c').checkpoints.save(1): pass"]
)
def test_state_that_cannot_be_resized_is_an_error_at_once(launches, keep):
    pod = Members(launches, 1, script(launches, keep), elastic=True).agents[0]
    assert 'elastic, but "own" could not be restored at another size: the tensor 0' in pod.finish(1)


def test_so_are_replicas_that_differ(launches):
    body = """
        import torch
        checkpoints = rankwise.Checkpoints(None)
        checkpoints.track(torch.nn.Linear(8, 8), "model")
        checkpoints.snapshot(1)
    """
    output = Members(launches, 2, script(launches, body), elastic=True).agents[0].finish(1)
    assert "its tensors differed between replicas" in output


def test_so_is_a_global_batch_that_some_size_does_not_divide(launches):
    body = "len(rankwise.DataLoader(range(64), 4, global_batch_size=12))"
    output = Members(launches, 3, script(launches, body), elastic=True).agents[0].finish(1)
    assert "no multiple of batch_size 4 x 2 replicas, as this elastic job has on 2 nodes" in output
