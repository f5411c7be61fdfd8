"""`attach` for Lightning's Trainer, through a callback and the strategy's hook for loaders."""

import copy
import functools
import importlib
import itertools
import os
import sys
from collections.abc import Iterator
from typing import Any

from rankwise import _core
from rankwise._attach import lightning_state
from rankwise._attach.feeds import Feed, State, feed_for
from rankwise._attach.training import Place, Training, refuse, require_release

_STRATEGIES = {"SingleDeviceStrategy", "DDPStrategy", "FSDPStrategy", "ModelParallelStrategy"}
_REFUSED_STRATEGIES = {"DeepSpeedStrategy", "SingleDeviceXLAStrategy", "XLAStrategy"}
# They run loops of their own, or exchange the schedulers.
_REFUSED_CALLBACKS = {"LearningRateFinder", "BatchSizeFinder", "StochasticWeightAveraging"}


def install(trainer: Any, place: Place | None, package: str) -> object:
    root: Any = importlib.import_module("lightning.pytorch" if package == "lightning" else package)
    require_release("Lightning", root.__version__, (2, 6), 3)
    strategy = trainer.strategy
    if not _names_of(strategy) & _STRATEGIES or _names_of(strategy) & _REFUSED_STRATEGIES:
        refuse(type(strategy).__name__, "use DDP, FSDP or ModelParallelStrategy")
    if getattr(strategy, "_start_method", "popen") != "popen":
        refuse("a strategy that spawns or forks its ranks", 'use "ddp"')
    kind = type("RankwiseAttachment", (Attachment, root.Callback), {})
    attachment = kind(trainer, place or os.path.join(trainer.default_root_dir, "rankwise"))
    # First, so that the other callbacks begin with what was restored.
    trainer.callbacks.insert(0, attachment)
    return attachment


def _names_of(value: object) -> set[str]:
    return {kind.__name__ for kind in type(value).__mro__}


class Attachment:
    def __init__(self, trainer: Any, place: Place) -> None:
        self._trainer, self._place = trainer, place
        self._has_begun = self._is_in_epoch = False
        strategy, loop = trainer.strategy, trainer.fit_loop.epoch_loop
        strategy.process_dataloader = functools.partial(self._process, strategy.process_dataloader)
        # No hook comes after a step's validation and saves, and before the next batch is fetched.
        loop.advance = functools.partial(self._advance, loop.advance)

    def _process(self, process: Any, loader: Any) -> Any:
        loader = process(loader)
        if not self._trainer.training:
            return loader
        kind = _StatefulSource if hasattr(type(loader), "load_state_dict") else _Source
        return kind(loader)

    def on_fit_start(self, trainer: Any, module: Any) -> None:
        for callback in trainer.callbacks:
            for name in _names_of(callback) & _REFUSED_CALLBACKS:
                refuse(f"a training with {name}", "use it in a trainer that is not attached")
        self._state = lightning_state.LightningState(trainer)
        ranks = trainer.global_rank, trainer.world_size
        self._training = Training(self._place, ranks, self._state.describe, self._state.restore)
        self._limits = [trainer.max_steps, trainer.max_epochs]
        self._has_begun = False
        if (saved := self._training.saved) is None:
            return
        trainer.num_sanity_val_steps = 0
        # What `ckpt_path` holds is older, and Lightning would load the rest of it after this.
        trainer._checkpoint_connector._loaded_checkpoint = {}
        self._state.prepare(saved["framework"], in_epoch=saved["ended_under"] is None)
        if self._training.has_finished(self._limits):
            self._begin(module, None, {})
            trainer.limit_train_batches = 0
            self._training.end(trainer.global_step, self._limits)

    def on_train_start(self, trainer: Any, module: Any) -> None:
        if len(trainer.fit_loop._combined_loader.flattened) > 1:
            refuse("several training loaders", "combine their datasets in one")
        if "IterDataFetcher" in type(trainer.fit_loop._data_fetcher).__name__:
            refuse("a training_step that takes dataloader_iter")
        self._begin(module, trainer.fit_loop._combined_loader.flattened[0].feed, self._settings())
        self._reported, self._losses = trainer.global_step, list[Any]()
        if saved := self._training.saved:
            self._state.rewind(in_epoch=saved["ended_under"] is None)
        try:
            self._total = int(trainer.estimated_stepping_batches)
        except OverflowError:
            self._total = -1

    def _settings(self) -> State:
        """With the same steps in an epoch, a step has the same samples at any number of ranks."""
        trainer = self._trainer
        if trainer.num_training_batches == float("inf"):
            return {"number of ranks": trainer.world_size}
        steps = -(-trainer.num_training_batches // self._state.first_accumulation)
        return {"number of steps in an epoch": steps}

    def _begin(self, module: Any, feed: Feed | None, settings: State) -> None:
        self._has_begun = True
        model = (
            self._trainer.strategy.model
            if "FSDPStrategy" in _names_of(self._trainer.strategy)
            else module
        )
        self._training.begin(model, self._trainer.optimizers, feed, settings)

    def _advance(self, advance: Any, fetcher: Any) -> None:
        trainer, source = self._trainer, fetcher.combined_loader.flattened[0]
        if not self._is_in_epoch:
            self._is_in_epoch = True
            self._enter_epoch(source, fetcher)
        self._training.between_steps(trainer.global_step, source.place)
        advance(fetcher)

    def _enter_epoch(self, source: "_Source", fetcher: Any) -> None:
        skip = self._state.batches_to_skip()
        source.open(
            lambda feed: self._training.epoch(feed, self._trainer.current_epoch, skip),
            fetcher.length is None,
        )
        iter(fetcher)
        fetcher.fetched += skip

    def on_train_batch_end(self, trainer: Any, module: Any, outputs: Any, *_: Any) -> None:
        self._state.merge_epoch_metrics()
        loss = outputs.get("loss") if isinstance(outputs, dict) else outputs
        if loss is not None and getattr(loss, "numel", int)() == 1:
            self._losses.append(loss.detach())
        if trainer.global_step != self._reported:
            self._reported, losses, self._losses = trainer.global_step, self._losses, []
            metrics = {"loss": sum(losses)} if losses else {}
            total = self._total if self._total >= 0 and module.automatic_optimization else None
            self._training.report(trainer.global_step, total, **metrics)

    def on_train_epoch_end(self, *_: Any) -> None:
        self._is_in_epoch = False
        self._state.forget_epoch_metrics()

    def on_validation_batch_end(self, *_: Any, **_named: Any) -> None:
        _core.note_alive()

    on_test_batch_end = on_predict_batch_end = on_validation_batch_end

    def on_save_checkpoint(self, *_: Any) -> None:
        if self._has_begun:
            self._training.wants_snapshot = True

    def on_train_end(self, trainer: Any, module: Any) -> None:
        self._training.end(trainer.global_step, self._limits)


class _Source:
    """Stands for the training loader in Lightning, which begins to iterate before it trains."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader
        self.feed = feed_for(loader)
        self._batches: Iterator[Any] | None = None
        self._behind: State | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_loader"), name)

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[Any]:
        batches, self._batches = self._batches, None
        if batches is not None:
            return batches
        # Lightning's own early beginning gets nothing, and is replaced. Users get the real thing.
        is_early = str(sys._getframe(1).f_globals.get("__name__")).endswith(".combined_loader")
        return iter(()) if is_early else iter(self._loader)

    def open(self, begin: Any, looks_ahead: bool) -> None:
        batches = begin(self.feed)
        self._batches = self._one_behind(batches) if looks_ahead else batches

    def place(self) -> State:
        return self._behind or self.feed.state()

    def _one_behind(self, batches: Iterator[Any]) -> Iterator[Any]:
        """Without a length, Lightning holds the next batch already, to know which is the last."""
        while True:
            self._behind = copy.deepcopy(self.feed.state())
            if not (taken := list(itertools.islice(batches, 1))):
                return
            yield taken.pop()


class _StatefulSource(_Source):
    """For Lightning's own checkpoints."""

    def state_dict(self) -> Any:
        return self._loader.state_dict()

    def load_state_dict(self, state: Any) -> None:
        self._loader.load_state_dict(state)
