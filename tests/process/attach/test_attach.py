"""Stops, second runs, resizes and refusals, for both frameworks."""

import gc
import os
import re
import signal

import pytest
from harness.launches import Launches

import rankwise

transformers = pytest.importorskip("transformers")
lightning = pytest.importorskip("lightning")
pytestmark = pytest.mark.filterwarnings("ignore")

# Text, so that launched ranks can have it too.
TRAINERS = """
import lightning, torch, transformers, rankwise

class Model(lightning.LightningModule):
    def __init__(self, rate=0.1, in_step=lambda ids: None):
        super().__init__()
        self.weight, self.rate, self.in_step = torch.nn.Parameter(torch.ones(())), rate, in_step
        self.seen = []

    def forward(self, ids):
        self.seen += ids.tolist()
        self.in_step(ids)
        return {"loss": (self.weight * ids.mean(dtype=torch.float)).sin()}

    def training_step(self, batch):
        return self(**batch)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), self.rate)

ROWS = [{"ids": number} for number in range(24)]

def hugging_face(model, folder, epochs=1, ranks=1, resume=None, attach=rankwise.attach, **options):
    args = transformers.TrainingArguments(
        str(folder), num_train_epochs=epochs, per_device_train_batch_size=2, use_cpu=True,
        gradient_accumulation_steps=2 // ranks, learning_rate=model.rate, save_steps=2,
        lr_scheduler_type="constant", disable_tqdm=True, **options,
    )
    attach(transformers.Trainer(model, args, None, ROWS)).train(resume_from_checkpoint=resume)
    return model

def with_lightning(model, folder, epochs=1, ranks=1, resume=None, loader=None, **options):
    lightning.seed_everything(1)
    trainer = lightning.Trainer(
        default_root_dir=folder, max_epochs=epochs, accelerator="cpu", devices=ranks,
        accumulate_grad_batches=2 // ranks, enable_progress_bar=False, **options,
    )
    if loader is None:
        loader = rankwise.torch.DataLoader(ROWS, 2, shuffle=True, seed=1)
    rankwise.attach(trainer).fit(model, loader, ckpt_path=resume)
    return model
"""
exec(TRAINERS, trainers := {})
Model, hugging_face, with_lightning = map(trainers.get, ["Model", "hugging_face", "with_lightning"])
both = pytest.mark.parametrize("train", [hugging_face, with_lightning])


@pytest.fixture
def again():
    """Calls a function as another run of the program would."""
    from rankwise._attach import training

    def call(function, *arguments, **named):
        training._places_in_use.clear()
        for live in gc.get_objects():
            if type(live) is rankwise.Checkpoints:
                live.flush()
        return function(*arguments, **named)

    return call


@both
def test_a_stop_takes_a_snapshot_and_the_next_run_goes_on_at_another_size(tmp_path, train):
    with Launches(tmp_path) as launches:
        script = launches.script(
            TRAINERS
            + f"""
def in_step(ids):
    print(*(f"<{{n}}>" for n in ids.tolist()), end="\\n")
    if ranks == 2 and len(model.seen) == 4:
        mark(f"in-step-{{RANK}}")
        await_marks("signalled")

ranks, model = int(os.environ["WORLD_SIZE"]), Model(in_step=in_step)
{train.__name__}(model, "out", ranks=ranks)
print("finished")
"""
        )
        node = launches.run("--nproc-per-node=2", script)
        for pid in launches.marked("in-step-0", "in-step-1"):
            os.kill(pid, signal.SIGTERM)
        (tmp_path / "signalled").touch()
        first = node.finish(128 + signal.SIGTERM)
        second = launches.run(script).finish()
    assert "stopping after step 2" in first and "finished" not in first
    seen = [list(map(int, re.findall(r"<(\d+)>", log))) for log in (first, second)]
    assert len(seen[0]) == 8 and sorted(seen[0] + seen[1]) == list(range(24))


@both
def test_a_finished_training_is_kept_and_goes_on_under_a_higher_limit(
    tmp_path, train, again, capfd
):
    whole = train(Model(), tmp_path / "whole", epochs=2)
    first = train(Model(), tmp_path)
    repeated = again(train, Model(), tmp_path)
    assert repeated.seen == [] and repeated.weight == first.weight
    assert "nothing was trained" in capfd.readouterr().err
    longer = again(train, Model(), tmp_path, epochs=2)
    assert first.seen + longer.seen == whole.seen and longer.weight == whole.weight


@both
def test_another_training_does_not_take_these_checkpoints_for_its_own(tmp_path, train, again):
    train(Model(), tmp_path)
    with pytest.raises(rankwise.ConfigError, match="already trained with these checkpoints"):
        train(Model(), tmp_path)
    with pytest.raises(rankwise.ConfigError, match=r"learning rate was 0\.1, and not 0\.2"):
        again(train, Model(rate=0.2), tmp_path)


def test_a_trainers_own_checkpoint_is_taken_up(tmp_path):
    whole = hugging_face(Model(), tmp_path, attach=lambda trainer: trainer)
    rest = hugging_face(Model(), tmp_path, resume=str(tmp_path / "checkpoint-2"))
    assert rest.seen == whole.seen[8:] and rest.weight == whole.weight
    assert hugging_face(Model(), tmp_path / "empty", resume=True).seen == whole.seen


def test_lightnings_own_checkpoint_is_taken_up(tmp_path):
    saver = lightning.pytorch.callbacks.ModelCheckpoint(
        tmp_path, "{step}", every_n_train_steps=2, save_top_k=-1
    )
    whole = with_lightning(Model(), tmp_path, epochs=2, callbacks=[saver])
    rest = with_lightning(Model(), tmp_path / "rest", epochs=2, resume=tmp_path / "step=2.ckpt")
    assert rest.seen == whole.seen[8:] and rest.weight == whole.weight


def test_a_loader_that_does_not_repeat_its_order_is_named(tmp_path):
    body = """
class Restless:
    def __iter__(self):
        return ({"ids": torch.tensor(list(os.urandom(8)))} for _ in range(9))

model = Model(in_step=lambda _: len(model.seen) < 32 or os.kill(os.getpid(), 9))
with_lightning(model, "out", loader=Restless())
"""
    with Launches(tmp_path) as launches:
        node = launches.run(
            "--max-restarts=1", "--preload=lightning", launches.script(TRAINERS + body)
        )
        assert "does not repeat its order" in node.finish(1)


@pytest.mark.parametrize(
    ("train", "options", "named"),
    [
        (hugging_face, {"auto_find_batch_size": True}, "auto_find_batch_size"),
        (with_lightning, {"strategy": "ddp_spawn"}, "spawns or forks"),
        (with_lightning, {"loader": {"a": range(4), "b": range(4)}}, "several training loaders"),
        (
            with_lightning,
            {"callbacks": [lightning.pytorch.callbacks.StochasticWeightAveraging(0.1)]},
            "StochasticWeightAveraging",
        ),
    ],
)
def test_what_cannot_be_exact_is_refused_by_name(tmp_path, train, options, named):
    with pytest.raises(rankwise.ConfigError, match=named):
        train(Model(), tmp_path, **options)


def test_other_releases_and_other_objects_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.__version__", "4.46.0")
    with pytest.raises(rankwise.ConfigError, match=r"transformers 4\.46\.0"):
        hugging_face(Model(), tmp_path)
    with pytest.raises(TypeError, match="got a Model"):
        rankwise.attach(Model())
