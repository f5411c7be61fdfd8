"""All of a Lightning training's state but for its weights, its optimizers and its loader."""

import sys
from typing import Any

import torch

from rankwise._attach.feeds import State

_REDUCTIONS = {"is_max_reduction": torch.maximum, "is_min_reduction": torch.minimum}


class LightningState:
    def __init__(self, trainer: Any) -> None:
        self._trainer, self._module = trainer, trainer.lightning_module
        self._loop = loop = trainer.fit_loop.epoch_loop
        self._counters = {
            "epochs": trainer.fit_loop.epoch_progress,
            "batches": loop.batch_progress,
            "scheduler steps": loop.scheduler_progress,
            "optimizer steps": loop.automatic_optimization.optim_progress,
            "manual steps": loop.manual_optimization.optim_step_progress,
            "validation batches": loop.val_loop.batch_progress,
        }
        self.first_accumulation = trainer.accumulate_grad_batches
        self._unmerged: State = {}
        self._skip: int | None = None

    def describe(self) -> State:
        trainer = self._trainer
        return {
            "counters": {name: counter.state_dict() for name, counter in self._counters.items()},
            "loop": self._loop.on_save_checkpoint(),
            "accumulation": [self.first_accumulation, trainer.accumulate_grad_batches],
            "last saves": [
                getattr(saver, "_last_global_step_saved", 0)
                for saver in trainer.checkpoint_callbacks
            ],
            "should_stop": trainer.should_stop,
            "schedulers": [one.scheduler.state_dict() for one in trainer.lr_scheduler_configs],
            "precision": trainer.precision_plugin.state_dict(),
            "datamodule": trainer.datamodule and trainer.datamodule.state_dict(),
            "frozen": [not parameter.requires_grad for parameter in self._module.parameters()],
            "callback metrics": dict(trainer.callback_metrics),
            "epoch metrics": self._unmerged | self._epoch_metrics(),
            "metric states": {name: metric.metric_state for name, metric in self._metrics()},
            **self._what_hooks_save(),
        }

    def prepare(self, saved: State, in_epoch: bool) -> None:
        """What the start of `fit` looks at."""
        self._restore_counters(saved)
        self._restore_callbacks(saved)
        self._skip = self._loop.batch_progress.current.ready if in_epoch else 0

    def rewind(self, in_epoch: bool) -> None:
        """Lightning is about to begin the epoch, and to count that."""
        epochs = self._counters["epochs"]
        for counter in (epochs.total, epochs.current) if in_epoch else ():
            counter.ready, counter.started = counter.ready - 1, counter.started - 1
        self._trainer.accumulate_grad_batches = self.first_accumulation
        self._trainer.should_stop = False

    def batches_to_skip(self) -> int:
        """Lightning's own count is not zero after a resume from its own checkpoint."""
        skip, self._skip = self._skip, None
        return int(self._loop.batch_progress.current.ready if skip is None else skip)

    def restore(self, saved: State) -> None:
        trainer = self._trainer
        self._restore_counters(saved)
        self._loop.on_load_checkpoint(saved["loop"])
        trainer.should_stop = saved["should_stop"]
        for saver, step in zip(trainer.checkpoint_callbacks, saved["last saves"], strict=False):
            saver._last_global_step_saved = step
        for one, state in zip(trainer.lr_scheduler_configs, saved["schedulers"], strict=True):
            one.scheduler.load_state_dict(state)
        if saved["precision"]:
            trainer.precision_plugin.load_state_dict(saved["precision"])
        for parameter, is_frozen in zip(self._module.parameters(), saved["frozen"], strict=True):
            if parameter.requires_grad == is_frozen:
                parameter.requires_grad_(not is_frozen)
        trainer.callback_metrics.update(saved["callback metrics"])
        self._unmerged = saved["epoch metrics"]
        for name, metric in self._metrics():
            for key, value in saved["metric states"].get(name, {}).items():
                setattr(metric, key, value)
        self._restore_callbacks(saved)
        self._let_hooks_load(saved)

    def merge_epoch_metrics(self) -> None:
        """A metric exists only once it has been logged, so the earlier part of its sum waits."""
        results = self._loop._results
        for name in self._unmerged.keys() & results.keys():
            metric, (value, weight) = results[name], self._unmerged.pop(name)
            merge = next((f for n, f in _REDUCTIONS.items() if getattr(metric.meta, n)), torch.add)
            metric.value = merge(metric.value, value)
            if weight is not None:
                metric.cumulated_batch_size = metric.cumulated_batch_size + weight

    def forget_epoch_metrics(self) -> None:
        self._unmerged = {}

    def _epoch_metrics(self) -> State:
        return {
            name: (metric.value, getattr(metric, "cumulated_batch_size", None))
            for name, metric in self._loop._results.items()
            if metric.is_tensor and metric.meta.on_epoch and not metric.has_reset
        }

    def _metrics(self) -> list[tuple[str, Any]]:
        kind = getattr(sys.modules.get("torchmetrics"), "Metric", ())
        return [
            (name, part) for name, part in self._module.named_modules() if isinstance(part, kind)
        ]

    def _restore_counters(self, saved: State) -> None:
        for name, counter in self._counters.items():
            counter.load_state_dict(saved["counters"][name])
        first, latest = saved["accumulation"]
        if first == self.first_accumulation:
            self._trainer.accumulate_grad_batches = latest
        else:  # at another number of ranks, the same step has another number of batches
            batches = self._loop.batch_progress
            for counter in (batches.total, batches.current):
                for name, count in vars(counter).items():
                    setattr(counter, name, count * self.first_accumulation // first)

    def _restore_callbacks(self, saved: State) -> None:
        trainer = self._trainer
        if saved["datamodule"] and trainer.datamodule:
            trainer.datamodule.load_state_dict(saved["datamodule"])
        for callback in trainer.callbacks:
            if state := saved["checkpoint"]["callbacks"].get(callback.state_key):
                # A logger takes a new folder at each start, and the best model is in the first.
                if callback in trainer.checkpoint_callbacks and "dirpath" in state:
                    callback.dirpath = state["dirpath"]
                callback.load_state_dict(state)

    def _hooked(self, hook: str) -> list[Any]:
        """The callbacks and the module that have such a hook of their own."""
        bases = ("Callback", "CheckpointHooks", "Attachment")
        return [
            part
            for part in (*self._trainer.callbacks, self._module)
            if getattr(type(part), hook).__qualname__.partition(".")[0] not in bases
        ]

    def _call(self, hook: str, checkpoint: State) -> None:
        for part in self._hooked(hook):
            first = () if part is self._module else (self._trainer, self._module)
            getattr(part, hook)(*first, checkpoint)

    def _large_parts(self) -> State:
        optimizers = [optimizer.state_dict() for optimizer in self._trainer.optimizers]
        return {"state_dict": self._module.state_dict(), "optimizer_states": optimizers}

    def _what_hooks_save(self) -> State:
        """They get a checkpoint like Lightning's. The weights that they leave alone are dropped."""
        trainer = self._trainer
        states = {callback.state_key: callback.state_dict() for callback in trainer.callbacks}
        checkpoint = {
            "epoch": trainer.current_epoch,
            "global_step": trainer.global_step,
            "callbacks": {key: state for key, state in states.items() if state},
        }
        if not self._hooked("on_save_checkpoint"):
            return {"checkpoint": checkpoint}
        checkpoint |= self._large_parts() | {"loops": {"fit_loop": trainer.fit_loop.state_dict()}}
        weights = dict(checkpoint["state_dict"])
        self._call("on_save_checkpoint", checkpoint)
        checkpoint.pop("optimizer_states", None)
        own = checkpoint.pop("state_dict", {}).items()
        return {
            "checkpoint": checkpoint,
            "hooks' weights": {
                name: value for name, value in own if value is not weights.get(name)
            },
        }

    def _let_hooks_load(self, saved: State) -> None:
        if self._hooked("on_load_checkpoint"):
            checkpoint = saved["checkpoint"] | self._large_parts()
            checkpoint["state_dict"].update(saved.get("hooks' weights", {}))
            self._call("on_load_checkpoint", checkpoint)
