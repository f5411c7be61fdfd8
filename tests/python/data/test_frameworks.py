"""Our loader under accelerate, Hugging Face's Trainer and Lightning."""

import lightning
import pytest
import torch
import transformers
from harness.ranks import run_ranks

from rankwise.torch import DataLoader


def test_accelerate_gathers_each_sample_once(tmp_path):
    def gather(state, folder):
        import accelerate
        import torch

        from rankwise.torch import DataLoader

        class Stream(torch.utils.data.IterableDataset):
            def __iter__(self):
                return iter(range(45))

        accelerator, seen = accelerate.Accelerator(cpu=True), []
        for loader in (
            DataLoader(range(45), 8, shuffle=True, num_workers=1),
            DataLoader(range(45), 8, sampler=range(44, -1, -1), num_workers=1),
            DataLoader(Stream(), 8),
        ):
            batches = accelerator.prepare(loader)
            seen.append(
                sorted(torch.cat([accelerator.gather_for_metrics(b) for b in batches]).tolist())
            )
        accelerator.end_training()
        return seen

    assert run_ranks(gather, tmp_path, 2) == [[list(range(45))] * 3] * 2


def test_lightning_divides_a_sampler_among_its_ranks(tmp_path):
    def fit(state, folder):
        import lightning
        import torch

        from rankwise.torch import DataLoader

        class Model(lightning.LightningModule):
            def training_step(self, batch):
                seen.extend(batch.tolist())
                return self.weight.sum()

            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), 0.01)

        lightning.seed_everything(1)
        model, seen = Model(), []
        model.weight = torch.nn.Parameter(torch.ones(1))
        trainer = lightning.Trainer(
            accelerator="cpu", strategy="ddp", devices=2, max_epochs=1, barebones=True
        )
        sampler = torch.utils.data.SubsetRandomSampler(range(0, 40, 2))
        trainer.fit(model, DataLoader(range(40), 5, sampler=sampler))
        return seen

    first, second = run_ranks(fit, tmp_path, 2, env={"TORCHELASTIC_RUN_ID": str(tmp_path)})
    assert sorted(first + second) == list(range(0, 40, 2))


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.ones(())), []

    def forward(self, ids):
        self.seen.append(ids.tolist())
        return {"loss": self.weight * ids.sum()}

    def training_step(self, batch):
        return self(**batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


ROWS = [{"ids": i} for i in range(20)]


@pytest.mark.parametrize("prepares", [False, True])
def test_trainer_resumes_in_mid_epoch(tmp_path, prepares):
    class Trainer(transformers.Trainer):
        def get_train_dataloader(self):
            loader = DataLoader(ROWS, 4, shuffle=True, num_workers=1, seed=1)
            return self.accelerator.prepare(loader) if prepares else loader

    def train(checkpoint=None):
        options = {"num_train_epochs": 3, "save_steps": 7, "report_to": [], "use_cpu": True}
        trainer = Trainer(Recorder(), transformers.TrainingArguments(tmp_path, **options))
        trainer.train(checkpoint)
        return trainer.model.seen

    whole = train()
    assert len(whole) == 15 and whole[:5] != whole[5:10]
    assert train(str(tmp_path / "checkpoint-7")) == whole[7:]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("saved_step", [5, 7, 10])
@pytest.mark.parametrize("random_sampler", [False, True])
def test_lightning_resumes(tmp_path, saved_step, random_sampler):
    def train(checkpoint=None):
        when = {"every_n_train_steps": 7} if saved_step == 7 else {"every_n_epochs": 1}
        saver = lightning.pytorch.callbacks.ModelCheckpoint(
            tmp_path, "{step}", save_top_k=-1, **when
        )
        trainer = lightning.Trainer(
            accelerator="cpu",
            max_epochs=3,
            callbacks=[saver],
            logger=False,
            enable_progress_bar=False,
        )
        order = (
            {"sampler": torch.utils.data.RandomSampler(ROWS)}
            if random_sampler
            else {"shuffle": True}
        )
        trainer.fit(model := Recorder(), DataLoader(ROWS, 4, seed=1, **order), ckpt_path=checkpoint)
        return model.seen

    whole = train()
    assert len(whole) == 15 and whole[:5] != whole[5:10]
    assert train(tmp_path / f"step={saved_step}.ckpt") == whole[saved_step:]
