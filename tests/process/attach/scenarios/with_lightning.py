import logging

import common
import lightning
import torch
import torchmetrics
from common import ON_A_GPU, STATE, Noisy, Stream
from lightning.pytorch import callbacks, strategies
from torch.utils.data import DataLoader

import rankwise

logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)


class Model(lightning.LightningModule):
    def __init__(self, run, dropout=0.2):
        super().__init__()
        self.run, self.layers, self.history = run, common.layers(dropout), []
        self.mean = torchmetrics.MeanMetric()

    def loss(self, batch):
        return torch.nn.functional.cross_entropy(self.layers(batch["x"]), batch["labels"])

    def training_step(self, batch):
        len(self.trainer.optimizers[0].state)  # waits for the last snapshot's copy off a GPU
        self.run.in_step(self.global_step)
        loss = self.loss(batch)
        self.log("train_loss", loss, on_step=False, on_epoch=True, sync_dist=True)
        self.mean(loss.detach())
        return loss

    def validation_step(self, batch):
        self.log("val_loss", self.loss(batch), sync_dist=True)

    def on_train_epoch_start(self):
        self.optimizers().param_groups[0]["lr"] *= 0.9

    def on_train_epoch_end(self):
        logged = self.trainer.callback_metrics["train_loss"]
        self.history.append([round(float(mean), 5) for mean in (logged, self.mean.compute())])
        self.mean.reset()

    def on_save_checkpoint(self, checkpoint):
        checkpoint["history"] = self.history

    def on_load_checkpoint(self, checkpoint):
        self.history = checkpoint["history"]

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.trainer.model.parameters(), 0.05)
        schedulers = torch.optim.lr_scheduler
        plateau = schedulers.ReduceLROnPlateau(optimizer, patience=0, threshold=0.9)
        return [optimizer], [
            {"scheduler": schedulers.ExponentialLR(optimizer, 0.95), "interval": "step"},
            {"scheduler": plateau, "monitor": "train_loss"},
        ]


def train(run, loader, kind=Model, dropout=0.2, validates=False, **options):
    lightning.seed_everything(1, verbose=False)
    usual = {"max_epochs": 2, "accumulate_grad_batches": 4, "enable_checkpointing": False}
    usual |= {"accelerator": "cuda" if ON_A_GPU else "cpu", "logger": False}
    usual |= {"devices": STATE.local_world_size}
    usual |= {"num_nodes": STATE.world_size // STATE.local_world_size}
    quiet = {"enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(default_root_dir=run.folder, **quiet, **usual | options)
    model = kind(run, dropout)
    run.attach(trainer).fit(model, loader(), DataLoader(Noisy(6), 2) if validates else None)
    STATE.wait_for_everyone()
    return {
        "weights": common.digest(model),
        "steps": trainer.global_step,
        "epochs": model.history,
        "rate": trainer.optimizers[0].param_groups[0]["lr"],
        "files": sorted(path.name for path in run.folder.rglob("*.ckpt")),
    }


def shuffled(**options):
    return lambda: DataLoader(Noisy(), 2, shuffle=True, **options)


def unchanged(run):
    return train(run, lambda: DataLoader(Noisy(noise=0), 2), dropout=0)


def evaluation_and_saves(run):
    saver = callbacks.ModelCheckpoint(monitor="val_loss", save_top_k=2)
    logger = lightning.pytorch.loggers.CSVLogger(run.folder)
    options = {"enable_checkpointing": True, "logger": logger, "val_check_interval": 3}
    return train(run, shuffled(), validates=True, callbacks=[saver], **options)


def early_stopping(run):
    stopper = callbacks.EarlyStopping("val_loss", min_delta=9, patience=2)
    accumulation = callbacks.GradientAccumulationScheduler({0: 3, 1: 6})
    options = {"max_epochs": 9, "accumulate_grad_batches": 1}
    return train(run, shuffled(), validates=True, callbacks=[stopper, accumulation], **options)


def averaged_weights(run):
    return train(
        run, shuffled(), callbacks=[callbacks.WeightAveraging()], max_steps=5, max_epochs=None
    )


def torch_workers(run):
    generator = torch.Generator().manual_seed(3)
    return train(run, shuffled(num_workers=2, persistent_workers=True, generator=generator))


def our_loader(run):
    return train(run, lambda: rankwise.torch.DataLoader(Noisy(), 2, shuffle=True, seed=1))


def stream(run):
    return train(run, lambda: DataLoader(Stream(), 2, num_workers=1))


def our_stream(run):
    return train(run, lambda: rankwise.torch.DataLoader(Stream(), 2))


def scaled_gradients(run):
    return train(run, shuffled(), precision="16-mixed")


class Manual(Model):
    automatic_optimization = False

    def training_step(self, batch, batch_idx):
        self.manual_backward(super().training_step(batch))
        if batch_idx % 3 == 1:
            self.optimizers().step()
            self.optimizers().zero_grad()


def manual_optimization(run):
    return train(run, shuffled(), Manual, accumulate_grad_batches=1)


class Sharded(Model):
    def configure_model(self):
        from torch.distributed.fsdp import fully_shard

        fully_shard(self.layers, mesh=self.device_mesh["data_parallel"])


def fsdp(run):
    strategy = strategies.ModelParallelStrategy(STATE.world_size, 1)
    return train(run, shuffled(), Sharded, strategy=strategy)


class FlatOnTheCpu(strategies.FSDPStrategy):
    def _setup_model(self, model):
        wrap = torch.distributed.fsdp.FullyShardedDataParallel
        return wrap(model, device_id=torch.device("cpu"), use_orig_params=True)


def flat_fsdp(run):
    connector = lightning.pytorch.trainer.connectors.accelerator_connector._AcceleratorConnector
    connector._check_strategy_and_fallback = lambda _: None  # which wants a GPU
    return train(run, shuffled(), strategy=FlatOnTheCpu())


common.main(globals())
